"""Commands that take a spec."""

from datetime import date

from shardline.cli.summaries import say_contents
from shardline.cli.terminal import report_progress, say
from shardline.spec import load_spec
from shardline.stages import runner


def build(spec: str, day: date | None, as_json: bool) -> None:
    summary = runner.build(load_spec(spec), day, report_progress())
    if as_json:
        print(summary.model_dump_json(ensure_ascii=True))
        return
    say(f"{'Unchanged' if summary.unchanged else 'Published'}: {summary.name} {summary.version} at {summary.uri}")
    if summary.latest != summary.version:
        say(f"latest stays at {summary.latest}")
    say(f"Units: {summary.units.built:,} built, {summary.units.reused:,} reused")
    say_contents(summary)
