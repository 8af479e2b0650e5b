"""Commands that take a spec."""

from datetime import date

from shardline.cli.summaries import say_contents
from shardline.cli.terminal import report_progress, say, say_json, say_table
from shardline.commands.doctor import examine
from shardline.commands.plan import forecast
from shardline.errors import EXIT_PERMANENT
from shardline.runners import local
from shardline.spec import load_spec
from shardline.wording import counted, size_of, some


def build(spec: str, day: date | None, as_json: bool) -> None:
    summary = local.build(load_spec(spec), day, report_progress())
    if as_json:
        say_json(summary)
        return
    say(f"{'Unchanged' if summary.unchanged else 'Published'}: {summary.name} {summary.version} at {summary.uri}")
    if summary.latest != summary.version:
        say(f"latest stays at {summary.latest}")
    say(f"Units: {summary.units.built:,} built, {summary.units.reused:,} reused")
    say_contents(summary)


def plan(spec: str, day: date | None, as_json: bool) -> None:
    expected = forecast(load_spec(spec), day)
    if as_json:
        return say_json(expected)
    say(f"A build would cover the data up to {expected.data_date}. latest is {expected.latest or 'not there yet'}.")
    say(f"Reuse: {counted(expected.files_reused, 'file')}, in {counted(expected.units_reused, 'unit')}")
    say(f"Read: {counted(len(expected.read), 'file')}, {size_of(expected.read_bytes)} {some(expected.read)}".rstrip())
    if expected.units_to_tokenize is None:
        return say("Tokenize: the new units, and any old one whose selected rows change")
    return say(f"Tokenize: {counted(expected.units_to_tokenize, 'unit')}")


def doctor(spec: str, as_json: bool) -> int:
    results = list(examine(load_spec(spec)))
    if as_json:
        say_json(results)
    else:
        say_table(((each.subject, each.outcome.replace("_", " "), each.finding) for each in results), indent="")
    return EXIT_PERMANENT if any(each.outcome == "failed" for each in results) else 0
