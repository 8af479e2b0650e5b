"""Runs the fuzz targets for a while. A case depends only on its target and its seed, so any failure can be replayed."""

import argparse
import faulthandler
import os
import pickle
import random
import sys
import time
import traceback
from pathlib import Path

CACHE = Path(os.environ.get("SHARDLINE_CACHE") or Path(__file__).parents[2] / ".shardline_cache") / "fuzz"
HANG_SECONDS = 300  # a case may have to compile kernels and build a tokenizer's tables
MOST_FAILURES = 5

# Before any import reads them. Numba's cache does not tell checked kernels from unchecked ones.
os.environ |= {
    "NUMBA_BOUNDSCHECK": "1",
    "SHARDLINE_CACHE": str(CACHE),
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
}

from tests.fuzz import kernels, masking, readers, tokenizing  # noqa: E402

TARGETS = readers.TARGETS | tokenizing.TARGETS | masking.TARGETS | kernels.TARGETS


def passes(name, seed):
    """A target is two functions: one makes a case's arguments, and the other checks them."""
    make, check = TARGETS[name]
    replay = f"python -m tests.fuzz --cases 1 --seed {seed} {name}"
    # Written first, since a crash or a kernel that never returns leaves no chance to.
    (CACHE / "running").write_text(f"{replay}\n")
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    case = make(random.Random(f"{name} {seed}"))
    try:
        check(*case)
    except KeyboardInterrupt:
        raise
    except BaseException:  # a panic in `tokenizers` is no Exception
        saved = CACHE / f"{name}-{seed}.pickle"
        saved.write_bytes(pickle.dumps(case))
        print(f"{traceback.format_exc(-3)[:2000]}\nFAILED: {replay}\nThe input is in {saved}\n")
        return False
    return True


def run(name, first_seed, seconds, most_cases):
    """Returns the number of failures. The clock starts once the first case has compiled and the tables are built."""
    failures, cases, slowest = int(not passes(name, first_seed)), 1, (0, first_seed)
    if most_cases != 1:
        faulthandler.cancel_dump_traceback_later()
        tokenizing.load_for(name)
    start = time.monotonic()
    while (now := time.monotonic()) < start + seconds and cases != most_cases and failures < MOST_FAILURES:
        failures += not passes(name, first_seed + cases)
        slowest = max(slowest, (time.monotonic() - now, first_seed + cases))
        cases += 1
    note = f"the slowest, seed {slowest[1]}, took {slowest[0]:.1f} s"
    print(f"{name}: {cases:,} cases in {now - start:.0f} s, {failures} failed; {note}")
    return failures


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="target", help=f"by default all of: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=300, help="shared equally among the targets")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first case's; others count up")
    parser.add_argument("--cases", type=int, help="stop each target after this many")
    args = parser.parse_args()
    names = args.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"no target is named {', '.join(sorted(unknown))}")
    CACHE.mkdir(parents=True, exist_ok=True)
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"Seed {args.seed}. After a crash or a hang, {CACHE / 'running'} names the case.")
    return any([run(name, args.seed, args.seconds / len(names), args.cases) for name in names])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
