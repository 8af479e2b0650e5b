"""Where a loader has got to, and so where its next pass starts.

A `DataLoader`'s workers each have a copy of the loader, and are gone after a pass. They keep the progress in a small
file, which the process that started them reads too.
"""

import fcntl
import json
import multiprocessing
import os
import secrets
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Position(NamedTuple):
    """Of the next batch."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


class Start(NamedTuple):
    """This reader takes every `stride`-th batch from `position`, after passing over `skip`."""

    position: Position
    skip: int = 0
    stride: int = 1
    in_worker: bool = False


@dataclass
class _Shared:
    """The workers' latest pass."""

    start: Position
    following: Position
    seed: int | None = None
    joined: list[int] = field(default_factory=list)
    unfinished: int = 0


class Progress:
    def __init__(self) -> None:
        self._position, self._began_at, self._skip = Position(), Position(), 0
        self._loaded, self._loaded_in_worker, self._handed_out = False, False, 0
        self._name = f"shardline-loader-{secrets.token_hex(8)}"
        self._tidy_up_later()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tidy_up_later()

    @property
    def position(self) -> Position:
        if not _worker() and self._file().exists():
            with self._shared() as shared:
                return shared.start if shared.unfinished else shared.following
        return self._position

    def state(self) -> dict[str, int]:
        if worker := _worker():
            return self._position._asdict() | {"skip": self._skip, "workers": worker.num_workers}
        if self._file().exists():
            with self._shared() as shared:
                if shared.unfinished:
                    raise ValueError(
                        "A DataLoader's workers read ahead, so the Loader cannot tell which batch you have reached. "
                        "Iterate the Loader itself, which has threads of its own, or take the state of a "
                        "StatefulDataLoader around it."
                    )
        return self.position._asdict()

    def load(self, state: Any) -> None:
        if state.get("workers", 0) != getattr(_worker(), "num_workers", 0):
            raise ValueError(
                f"This state is of a StatefulDataLoader with {state.get('workers', 0)} workers. Use as many."
            )
        self._move_to(Position(*(int(state[name]) for name in Position._fields)))
        self._skip, self._loaded, self._loaded_in_worker = int(state.get("skip", 0)), True, bool(_worker())

    def set_epoch(self, epoch: int) -> None:
        only_looked = self._handed_out == 1 and self._began_at > Position(epoch)
        if not ((self._loaded or only_looked) and epoch == self._position.epoch):
            self._move_to(Position(epoch))

    def begin(self) -> Start:
        if worker := _worker():
            return self._join(worker)
        if self._file().exists():
            with self._shared() as shared:
                self._position = shared.following
        elif not self._loaded and self._position[1:] != (0, 0):
            # Else a loop of so many steps an epoch would see the same rows for ever. A look at one batch costs nothing.
            self._position = Position(self._position.epoch + 1) if self._handed_out > 1 else self._began_at
        self._file().unlink(missing_ok=True)
        self._began_at, self._loaded, self._handed_out = self._position, False, 0
        return Start(self._position)

    def reach(self, position: Position, start: Start, ends_epoch: bool = False) -> None:
        """A batch is handed out, and `position` is that after it."""
        self._handed_out, self._skip = self._handed_out + 1, start.stride - 1
        # A worker stays in its epoch, so that all resume in the same one.
        self._position = Position(position.epoch + 1) if ends_epoch and not start.in_worker else position

    def finish(self, start: Start) -> None:
        if start.in_worker:
            with self._shared() as shared:
                shared.unfinished -= 1
        else:
            self._position = Position(start.position.epoch + 1)

    def _join(self, worker: Any) -> Start:
        """The first worker of a pass moves the progress on, and the others find it so."""
        has_own_state, self._loaded_in_worker = self._loaded_in_worker, False
        with self._shared() as shared:
            if shared.seed != worker.seed - worker.id or worker.id in shared.joined:
                shared.start = self._position if has_own_state else shared.following
                shared.following = Position(shared.start.epoch + 1)
                shared.seed, shared.joined, shared.unfinished = worker.seed - worker.id, [], worker.num_workers
            shared.joined.append(worker.id)
        if not has_own_state:
            self._position, self._skip = shared.start, worker.id
        return Start(self._position, self._skip, worker.num_workers, in_worker=True)

    def _move_to(self, position: Position) -> None:
        self._position, self._loaded, self._handed_out = position, False, 0
        if not _worker() and self._file().exists():  # persistent workers look nowhere else
            with self._shared() as shared:
                shared.start = shared.following = position
                shared.seed, shared.unfinished = None, 0

    @contextmanager
    def _shared(self) -> Iterator[_Shared]:
        with self._file().open("a+", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            first = self._position if self._loaded or self._handed_out == 0 else Position(self._position.epoch)
            start, following, *others = json.loads(file.read() or json.dumps([first, first]))
            yield (shared := _Shared(Position(*start), Position(*following), *others))
            file.truncate(0)
            json.dump(list(vars(shared).values()), file)

    def _file(self) -> Path:
        """One for each rank, should several have been started with copies of one loader."""
        parent = multiprocessing.parent_process() if _worker() else None
        return Path(tempfile.gettempdir(), f"{self._name}-{parent.pid if parent else os.getpid()}")

    def _tidy_up_later(self) -> None:
        weakref.finalize(self, _remove, Path(tempfile.gettempdir(), f"{self._name}-{os.getpid()}"), os.getpid())


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)


def _worker() -> Any:
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


def in_worker() -> bool:
    return bool(_worker())
