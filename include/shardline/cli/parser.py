"""The commands and their arguments."""

from argparse import ArgumentParser, ArgumentTypeError
from datetime import date


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date; write YYYY-MM-DD") from None


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="shardline", description="Raw CSV and JSONL to versioned, tokenized training sets.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(handler: str, subject: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(handler.partition(":")[2], help=summary, description=summary)
        added.set_defaults(handler=handler)
        added.add_argument(subject, help={"spec": "the spec's YAML file", "uri": "the dataset's output.uri"}[subject])
        added.add_argument("--json", dest="as_json", action="store_true", help="print JSON on standard output")
        return added

    build = command("building:build", "spec", "build and publish a dataset on this machine")
    build.add_argument("--date", dest="day", type=_day, help="the last day to cover (default: every day present)")
    return parser
