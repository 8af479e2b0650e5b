"""Runs a stage in a child process.

A task cannot start worker processes itself: under Celery it is a daemon, and under the LocalExecutor its forks hang.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from airflow.sdk.exceptions import AirflowException, AirflowFailException

from shardline.errors import EXIT_PERMANENT


class StageProcess:
    def __init__(self, log: Any, environment: Mapping[str, str]) -> None:
        self._log = log
        self._environment = environment
        self._process: subprocess.Popen[str] | None = None

    def run(self, **request: object) -> dict[str, Any]:
        """The stage's result. A permanent failure is not retried; any other is."""
        with TemporaryDirectory(prefix="shardline-") as folder:
            result = Path(folder, "result.json")
            with subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", "shardline.stages.task", json.dumps(request), result],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**self._environment, "PYTHONUTF8": "1"},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            ) as self._process:
                try:
                    self._relay_log()
                    code = self._process.wait()
                finally:  # a timeout raises here without calling on_kill
                    self.kill()
            outcome: dict[str, Any] = json.loads(result.read_text(encoding="utf-8")) if result.exists() else {}
        if code == EXIT_PERMANENT:
            raise AirflowFailException(outcome["error"])
        if code:
            raise AirflowException(outcome.get("error", f"The stage ended with status {code}. See the log above."))
        return outcome

    def _relay_log(self) -> None:
        assert self._process
        for line in self._process.stdout or ():
            level, _, message = line.rstrip().partition(" ")
            if level == "WARNING":
                self._log.warning("%s", message)
            else:
                self._log.info("%s", message if level == "INFO" else line.rstrip())

    def kill(self) -> None:
        """End the child and its workers. What they finished is stored, so there is nothing to wind down."""
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
