"""`shardline why`."""

from shardline.catalog.origins import spell_origin
from shardline.catalog.version import open_version
from shardline.cli.terminal import say, say_json
from shardline.commands.why import Answer, Record, explain
from shardline.commands.why.questions import AtLine, Question, WithValue, WithWords
from shardline.errors import EXIT_PERMANENT
from shardline.spec.base import SPLITS
from shardline.wording import counted

_CHARACTERS_SHOWN = 200


def why(
    uri: str, place: str | None, text: str | None, where: str | None, version: str, limit: int, as_json: bool
) -> int:
    opened = open_version(uri, version)
    opened.require_origins()
    if place is not None:
        question: Question = AtLine.parse(opened, place)
    else:
        question = WithValue(opened, where) if where is not None else WithWords(opened, text or "")
    answer = explain(opened, question, limit or None)
    if as_json:
        say_json(answer)
    else:
        for note in answer.notes:
            say(note)
        for record in answer.records:
            _say_record(record)
        if place is None or len(answer.records) > 1:
            say(_summary(answer))
    return 0 if answer.complete else EXIT_PERMANENT


def _say_record(record: Record, indent: str = "") -> None:
    lead = f"{indent}{'beaten by ' if indent else ''}{spell_origin(dict(record))}"
    if record.split:
        labelled = f", labelled {', '.join(record.labels)}" if record.labels else ""
        say(f"{lead}: in {record.split}, row {record.row}{labelled}")
    elif record.reason:
        say(f"{lead}: set aside as {record.reason}. {record.meaning or ''}".rstrip())
    else:
        say(f"{lead}, as an earlier version read it. That row still claims its split." if record.gone else lead)
    if record.text:
        say(f"{indent}    {record.text[:_CHARACTERS_SHOWN]}")
    if record.only_raw:
        say(f"{indent}    The words are in the raw record, but not among this row's tokens.")
    if record.beaten_by:
        _say_record(record.beaten_by, indent + "  ")


def _summary(answer: Answer) -> str:
    total = sum(answer.counts.values())
    if not total:
        return f"No record of version {answer.version} {'matches' if answer.complete else 'is known to match'}."
    counts = {"train": 0} | answer.counts
    parts = (
        f"{count:,} in {fate}" if fate in SPLITS else f"{count:,} set aside as {fate}" for fate, count in counts.items()
    )
    shown = f" The first {len(answer.records):,} are shown; see --limit." if len(answer.records) < total else ""
    return f"{counted(total, 'record')}: {', '.join(parts)}.{shown}"
