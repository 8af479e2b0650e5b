"""The `shardline` command. Each command's module is imported only when it runs."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module

from shardline.cli.parser import make_parser
from shardline.errors import ShardlineError
from shardline.machine import tune_memory
from shardline.wording import printable

_INTERRUPTED = 130
_SECONDS_TO_TIDY_UP = 3


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is this command's own
        _restart_in_utf8()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
    tune_memory()
    atexit.register(gc.freeze)  # the last collection takes longer than a small build's own work
    arguments = vars(make_parser().parse_args(argv))
    module, function = arguments.pop("handler").split(":")
    try:
        return getattr(import_module(f"shardline.cli.{module}"), function)(**arguments) or 0
    except ShardlineError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as with `| head`
        sys.stdout = None
        return 0


def _restart_in_utf8() -> None:
    """File names must mean the same on every machine, and Python fixes their encoding as it starts."""
    if sys.getfilesystemencoding() != "utf-8" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def _interrupt(*_: object) -> None:
    """Tidying up waits for threads and for storage, which may be the very thing that hangs."""
    deadline = threading.Timer(_SECONDS_TO_TIDY_UP, os._exit, [_INTERRUPTED])
    deadline.daemon = True
    deadline.start()
    os.write(2, b"Interrupted. Finished work is kept, and the next build takes it up.\n")  # `print` is not reentrant
    raise KeyboardInterrupt
