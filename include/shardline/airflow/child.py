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

from shardline.errors import EXIT_TRANSIENT, ShardlineError


class StageFailure(ShardlineError):
    def __init__(self, message: str, exit_code: int, gated: bool = False) -> None:
        super().__init__(message)
        self.exit_code, self.gated = exit_code, gated


class StageProcess:
    def __init__(self, log: Any, environment: Mapping[str, str]) -> None:
        self._log = log
        self._environment = environment
        self._process: subprocess.Popen[str] | None = None

    def run(self, **request: object) -> dict[str, Any]:
        with TemporaryDirectory(prefix="shardline-") as folder:
            result = Path(folder, "result.json")
            with subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", "shardline.runners.task", json.dumps(request), result],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**self._environment, "PYTHONUTF8": "1", "PYTHONPATH": self._path_to_package(Path(folder))},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            ) as self._process:
                try:
                    last_line = self._relay_log()
                    code = self._process.wait()
                finally:  # a timeout raises here without calling on_kill
                    self.kill()
            outcome: dict[str, Any] = json.loads(result.read_text(encoding="utf-8")) if result.exists() else {}
        if "error" in outcome:
            raise StageFailure(outcome["error"], code, outcome["gated"])
        if code == -signal.SIGKILL:
            fix = "If it ran out of memory, give the worker more, or lower tokenizer.num_proc."
            raise StageFailure(f"The stage was killed. {fix}", EXIT_TRANSIENT)
        if code:
            raise StageFailure(f"The stage ended with status {code}. Its log ends:\n{last_line}", EXIT_TRANSIENT)
        return outcome

    def _path_to_package(self, folder: Path) -> str:
        """A PYTHONPATH on which the child, and its children, find this very copy of Shardline.

        It starts with a folder that holds only a link to the package, whose real neighbours could hide libraries.
        """
        (folder / "shardline").symlink_to(Path(__file__).absolute().parents[1])
        return os.pathsep.join(filter(None, [str(folder), self._environment.get("PYTHONPATH")]))

    def _relay_log(self) -> str:
        """Copies the child's output to the task's log, and returns its last line."""
        assert self._process
        line = ""
        for line in self._process.stdout or ():
            level, _, message = line.rstrip().partition(" ")
            if level == "WARNING":
                self._log.warning("%s", message)
            else:
                self._log.info("%s", message if level == "INFO" else line.rstrip())
        return line.rstrip()

    def kill(self) -> None:
        """End the child and its workers. What they finished is stored, so there is nothing to wind down."""
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
