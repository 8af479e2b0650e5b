"""The `shardline` command. Each command's module is imported only when it runs."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from shardline.cli.parser import make_parser
from shardline.errors import ShardlineError
from shardline.machine import tune_memory
from shardline.wording import printable

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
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
        print("Interrupted. Finished work is kept, and the next build takes it up.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as with `| head`
        sys.stdout = None
        return 0
