"""The commands and their arguments."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from datetime import date

_SUBJECTS = {"source": "a file, folder or glob", "spec": "the spec's YAML file", "uri": "the dataset's output.uri"}


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date; write YYYY-MM-DD") from None


def _at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return count


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="shardline", description="Raw CSV and JSONL to versioned, tokenized training sets.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(handler: str, subject: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(handler.partition(":")[2], help=summary, description=summary)
        added.set_defaults(handler=handler)
        added.add_argument(subject, help=_SUBJECTS[subject])
        added.add_argument("--json", dest="as_json", action="store_true", help="print JSON on standard output")
        return added

    init = command("starting:init", "source", "look at some files and write a first spec")
    init.add_argument("-o", "--output", help="the spec's path (default: named after the source, in this folder)")
    preview = command("starting:preview", "spec", "show the first rows cleaned and tokenized, publishing nothing")
    preview.add_argument("--rows", type=_at_least(1), default=3, help="how many to show (default: 3)")
    for dated in (
        command("building:build", "spec", "build and publish a dataset on this machine"),
        command("building:plan", "spec", "say what a build would read and reuse"),
    ):
        dated.add_argument("--date", dest="day", type=_day, help="the last day to cover (default: every day present)")
    command("building:doctor", "spec", "try the storage, tokenizer, GPU, pool and queue that a build needs")

    command("datasets:versions", "uri", "list a dataset's versions")
    show = command("datasets:show", "uri", "describe a version, or list the records that it set aside")
    show.add_argument("--rejects", action="store_true", help="list the records that were set aside")
    show.add_argument("--reason", help="only those with this reason")
    show.add_argument("--file", help="only those whose file's URI contains this")
    why = command("why:why", "uri", "say where a record went, and why")
    asked = why.add_mutually_exclusive_group(required=True)
    asked.add_argument("place", nargs="?", metavar="FILE:LINE", help="a raw file, or the end of its URI, and a line")
    asked.add_argument("--text", metavar="WORDS", help="the records that have these words, in any case and spacing")
    asked.add_argument("--where", metavar="COLUMN=VALUE", help="the records with this value in a column")
    why.add_argument("--version", default="latest", help="default: latest")
    for listing in (show, why):
        listing.add_argument("--limit", type=_at_least(0), default=20, help="how many to list (default: 20; 0 for all)")
    diff = command("datasets:diff", "uri", "say what changed between two versions")
    diff.add_argument("before", nargs="?", help="default: the version before the other")
    diff.add_argument("after", nargs="?", default="latest", help="default: latest")
    verify = command("datasets:verify", "uri", "check a version's hashes and counts")
    pin = command("datasets:pin", "uri", "keep a version from gc")
    pin.add_argument("--remove", action="store_true", help="let it expire again")
    export = command("datasets:export", "uri", "write a version as files that need no Shardline")
    export.add_argument("folder", help="a new folder")
    export.add_argument("--megatron", action="store_true", help="write Megatron's .bin and .idx, for text")
    for versioned in (show, verify, pin, export):
        versioned.add_argument("version", nargs="?", default="latest", help="default: latest")
    rollback = command("datasets:rollback", "uri", "hold latest at an earlier version").add_mutually_exclusive_group()
    rollback.add_argument("version", nargs="?", help="default: the version before latest")
    rollback.add_argument("--release", action="store_true", help="let latest follow the builds again")
    gc = command("datasets:gc", "uri", "find, or delete, expired versions and unused files")
    gc.add_argument("--keep", type=_at_least(1), help="how many of the newest versions to keep (default: 10)")
    gc.add_argument("--keep-days", type=_at_least(0), help="also keep those built in this many days (default: 30)")
    gc.add_argument("--delete", action="store_true", help="delete them; without this nothing is changed")
    return parser
