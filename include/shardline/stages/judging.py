"""What happens when a gate fails."""

from collections import Counter

from shardline.catalog.manifest import Manifest, RowCounts, StoredFile, Verdict
from shardline.errors import GateError
from shardline.stages.run import Run
from shardline.storage.base import Data, Store

_FAILURES_SHOWN = 5


def _places_of(store: Store, rejects: list[StoredFile]) -> Data:
    import pyarrow as pa
    from pyarrow import csv

    from shardline.catalog.tables import REJECTS, decode_table

    tables = [
        REJECTS.empty_table(),
        *map(decode_table, filter(None, (store.read_large(file.path) for file in rejects))),
    ]
    csv.write_csv(pa.concat_tables(table.drop_columns("record") for table in tables), sink := pa.BufferOutputStream())
    return sink.getvalue()


def require_passed(run: Run, verdicts: list[Verdict], version: Manifest | None = None) -> None:
    """Given the `version` that was judged, the report has all that it sets aside, not only what cleaning did."""
    if not (failed := [verdict for verdict in verdicts if verdict.outcome == "failed"]):
        return
    from shardline.report.page import render_failure

    counts, report = [unit.counts for unit, _ in run.units], f"failed/{run.plan.id}/report.html"
    set_aside = sum((Counter(each.set_aside) for each in counts), Counter[str]())
    rows = RowCounts(
        read=sum(each.read for each in counts), kept=sum(each.kept for each in counts), set_aside=set_aside
    )
    rejects = [file for unit, bundle in run.units if bundle.day in (None, failed[0].day) for file in unit.rejects]
    if version:
        rows, rejects = version.rows, version.rejects
    run.store.write(
        report, render_failure(run.store, run.spec.name, run.plan.data_date, verdicts, rows, rejects).encode()
    )
    run.store.write(listed := f"failed/{run.plan.id}/rejects.csv", _places_of(run.store, rejects))
    lines = [f"  gates.{each.gate} ({each.limit:g}), {each.day}: {each.finding}." for each in failed[:_FAILURES_SHOWN]]
    accept = (
        "Or accept this version" if version else "Fix the files, leave them out with source.exclude, or accept them"
    )
    raise GateError(
        "\n".join(
            [
                f"Nothing was published: {len(failed)} {'check' if len(failed) == 1 else 'checks'} failed.",
                *lines,
                f"The report is {run.store.uri(report)}",
                f"The records set aside are listed in {run.store.uri(listed)}",
                f"{accept} with a waiver under gates.waive:",
                *(f"  - {{gate: {each.gate}, day: {each.day}, reason: WHY}}" for each in failed[:_FAILURES_SHOWN]),
            ]
        )
    )
