"""One Python beside Airflow for many tests, since importing Airflow and a first `dag.test()` take seconds."""

import json
import subprocess
import textwrap
from contextlib import contextmanager

LOOP = """
import json, os, sys, traceback
replies = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
for line in sys.stdin:
    code, settings = json.loads(line)
    os.environ |= settings
    try:
        exec(code, names := {})
        reply = {"result": names["result"]}
    except Exception:
        reply = {"error": traceback.format_exc()}
    for name in settings:
        del os.environ[name]
    print(json.dumps(reply), file=replies)
"""


@contextmanager
def airflow_python(home):
    """Yields a function that runs code, and gives its variable `result` and all that it printed."""
    log = home.folder / "python.log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": home.environment}
    with (
        log.open("w") as output,
        log.open() as printed,
        subprocess.Popen([home.programs / "python", "-u", "-c", LOOP], stderr=output, **pipes) as python,
    ):

        def evaluate(code, **settings):
            print(json.dumps([textwrap.dedent(code), settings]), file=python.stdin, flush=True)
            reply, said = json.loads(python.stdout.readline() or "{}"), printed.read()
            assert "result" in reply, said[-4000:] + reply.get("error", "")
            return reply["result"], said

        try:
            yield evaluate
        finally:
            python.kill()
