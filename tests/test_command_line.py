import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from tests.support.project import BIN, make_rows


def test_json_is_all_that_is_printed(project):
    project.write_day(1, make_rows(50)).write_day(2, make_rows(50, 2))
    done = project.command("build", project.spec_path(), "--date", "2026-01-01", "--json")
    summary = json.loads(done.stdout)
    assert summary["version"].startswith("2026-01-01-")
    assert summary["rows"] == {"read": 50, "kept": 50, "set_aside": {}}
    assert (sum(summary["splits"].values()), summary["units"]) == (50, {"built": 1, "reused": 0})
    assert "clean: " in done.stderr
    assert "\x1b" not in done.stderr


def test_a_failure_is_one_message(project):
    done = project.write("a.csv", "body,label\nhello,x\n").command("build", project.spec_path())
    assert done.returncode == 65
    assert "a.csv has no column 'text'. Found: 'body', 'label'" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_terminal_gets_bars_and_labels_stay_text(project):
    project.write("a.jsonl", make_rows(50, labels=["[red]x[/red]", "\x1b]0;title\x07"]))
    ours, theirs = pty.openpty()
    command = [BIN / "shardline", "build", project.spec_path()]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    assert "━".encode() in shown
    assert b"[red]x[/red]" in shown
    assert rb"\x1b]0;title\x07" in shown


def test_the_parser_and_the_spec_import_nothing_heavy():
    code = "import sys, shardline.cli, shardline.spec; print(*{'numpy', 'pyarrow', 'boto3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
