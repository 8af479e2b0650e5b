"""Pages as they are sent: never cached, and with no script but ours."""

import base64
import hashlib
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import conf
from fastapi.responses import HTMLResponse

from shardline.report.rendering import render

BASE = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
# Airflow keeps its theme in localStorage, and frames a page so that it can lead nowhere but by way of its parent.
_SCRIPT = """
const followTheme = () => {
  const theme = localStorage.getItem("theme");
  document.documentElement.style.colorScheme = ["light", "dark"].includes(theme) ? theme : "";
};
followTheme();
addEventListener("storage", followTheme);
addEventListener("click", (event) => {
  const link = event.target.closest("a[target=_top]");
  if (!link || parent === window || event.ctrlKey || event.metaKey || link.origin !== location.origin) return;
  event.preventDefault();
  parent.history.pushState(null, "", link.href);
  parent.dispatchEvent(new PopStateEvent("popstate"));
});
"""
_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
HEADERS = {
    "Cache-Control": "no-store",
    # Whoever can write to a dataset's storage must not thereby run script in Airflow's origin.
    "Content-Security-Policy": f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{_HASH}'",
    "X-Content-Type-Options": "nosniff",
}


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return _response(render(template, base=BASE, **values), status)


def around_report(stored: bytes | None, **values: Any) -> HTMLResponse:
    """A stored report, or else a blank one, with links above its title and the run's failures below."""
    html = (
        stored.decode(errors="replace")
        if stored
        else render("message.html", title=values["dataset"].name, message=None)
    )
    links, failures = (render(f"{part}.html", base=BASE, **values) for part in ("report_links", "failures"))
    return _response(html.replace("</h1>", f"</h1>{failures}", 1).replace("<body>", f"<body>{links}", 1), 200)


def _response(html: str, status: int) -> HTMLResponse:
    # First in the head, before a report's own policy forbids every script.
    return HTMLResponse(html.replace("<head>", f"<head><script>{_SCRIPT}</script>", 1), status, HEADERS)
