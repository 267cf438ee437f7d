"""Generates a report: reads the alerts and the inputs, then writes the HTML file."""

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamdedup.core.errors import InputError, OutputError, SettingError
from streamdedup.formats import Input, format_no_records_error
from streamdedup.tools.report.alerts import ResultFiles
from streamdedup.tools.report.contents import ReportContents, build_contents
from streamdedup.tools.report.graph import add_overlaps, build_graph
from streamdedup.tools.report.page import render_page
from streamdedup.tools.report.redaction import find_peer_indices, redact_documents
from streamdedup.tools.report.resolver import DocumentResolver
from streamdedup.tools.report.run_context import RunContext
from streamdedup.tools.report.selection import MAX_ALERTS, AlertSelection, select_alerts
from streamdedup.tools.report.spool import DocumentSpool
from streamdedup.tools.report.tokenizer import ContentTokenizer

_OMISSION_NOTES = {
    "changed": "Documents that differ from what the run compared, and whose text is not shown: "
    "{:,}. Repeat the run, or pass the run's inputs and settings.",
    "unread": "Input documents that were added or edited after the run: {:,}.",
    "alerts": f"Alerts omitted after the first {MAX_ALERTS:,}: {{:,}}. Select documents with --id.",
    "matches": "Matches omitted, none of which is an alert's first match: {:,}.",
    "texts": "Pairs listed without their texts, to limit the page size: {:,}. "
    "Raise --max-text, or select documents with --id.",
    "missing": "Documents that are not among the inputs: {:,}. "
    "Pass the state's earlier inputs with --earlier.",
    "ambiguous": "Documents whose id has several texts, of which the last is shown: {:,}. "
    "Pass the whole --out directory, and the --earlier inputs in the order they were run.",
}
_MAX_SUBJECT_NAMES = 3


class ReportRequest(NamedTuple):
    results: ResultFiles
    earlier_inputs: list[Input]  # what the state had read before the run
    inputs: list[Input]
    ids: set[str]  # if not empty, only these documents and their matches are included
    max_text_bytes: int


def validate_output_path(
    output_path: Path, results: ResultFiles, state: str | None, force: bool
) -> None:
    """Raise `SettingError` if `output_path` is a result or state, or exists without `force`."""
    protected_paths = [*results.list_paths(), *([Path(state).expanduser()] if state else [])]
    if output_path.resolve() in map(Path.resolve, protected_paths):
        raise SettingError(f"the report would replace {output_path}: choose another --out")
    if output_path.exists() and not force:
        raise SettingError(f"{output_path} exists: add --force, or choose another --out")


def write_report(
    request: ReportRequest, output_path: Path, run: RunContext,
    on_progress: Callable[[int], None],
) -> tuple[int, list[str]]:  # fmt: skip
    """Write the report, and return the number of alerts in it and notes on what it omits.

    Raises `InputError` if no input has a document that the alerts refer to, or if one of
    `request.ids` is unknown, and `OutputError` if `output_path` cannot be written.
    """
    selection = select_alerts(request.results, request.ids)
    referenced_ids = selection.collect_ids()
    with tempfile.TemporaryFile() as spool_file:
        spool = DocumentSpool(referenced_ids | request.ids, spool_file, run.settings)
        spool.read_inputs(request.earlier_inputs, Counter(), on_progress)
        earlier_count = len(spool.digests)
        owner_counts = spool.read_inputs(request.inputs, selection.repeat_counts, on_progress)
        unmatched_ids = sorted(request.ids - referenced_ids)
        _validate_inputs(selection, spool, unmatched_ids)
        resolver = DocumentResolver(run, selection, spool, earlier_count)
        graph = build_graph(selection.alerts, resolver)
        graph.documents += map(resolver.resolve_unmatched, unmatched_ids)
        tokenizer = ContentTokenizer(spool, run)
        if run.settings.measure == "jaccard":
            add_overlaps(graph, tokenizer, run)
        contents = build_contents(
            graph, request.results, tokenizer, request.ids, request.max_text_bytes
        )
    unread_count = 0 if request.ids else resolver.count_unread_documents(earlier_count)
    notes = _format_notes(selection, contents, unread_count)
    has_passages = run.settings.passages or any(pair.passages for pair in contents.pairs)
    if request.ids and has_passages:
        peer_indices = find_peer_indices(graph.documents, request.ids, run.settings.owner_field)
        redact_documents(contents, peer_indices)
    data = contents._asdict() | {
        "notes": notes,
        "hasPassages": has_passages,
        "usesContainment": has_passages or run.settings.containment_threshold > 0,
        "fieldNames": run.field_names,
        "isSelection": bool(request.ids),
    }
    if request.ids:  # it may be given to one student, so it names no other input or owner
        data |= {"subject": _format_subject(sorted(request.ids)), "counts": {}, "owners": []}
    else:
        counts = request.results.read_counts(selection.status_counts)
        data |= {
            "subject": _format_subject([Path(source.name).name for source in request.inputs]),
            "counts": counts | {"flagged": selection.status_counts["original"]},
            "owners": list(owner_counts.items()) if run.settings.owner_field else [],
        }
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.write_bytes(render_page(data))
    except OSError as error:
        raise OutputError(
            f"cannot write {output_path} ({error.strerror}): choose another --out"
        ) from None
    return len(selection.alerts), notes


def _validate_inputs(
    selection: AlertSelection, spool: DocumentSpool, unmatched_ids: list[str]
) -> None:
    """Raise `InputError` unless `spool` has a document of the alerts, and all `unmatched_ids`."""
    if selection.alerts and not spool.by_id:
        cause = f"no input has a document that the alerts name, such as {selection.alerts[0].id}"
        if (rejection := spool.first_rejection) and not spool.digests:
            cause = format_no_records_error(rejection)
        raise InputError(f"{cause}. Use the same inputs and field settings as for the run")
    if unknown_ids := [name for name in unmatched_ids if name not in spool.by_id]:
        raise InputError(
            f"no document has the id {', '.join(unknown_ids)}: "
            "give --id as the results spell it, such as a file's whole path"
        )


def _format_notes(
    selection: AlertSelection, contents: ReportContents, unread_count: int
) -> list[str]:
    counts = Counter[str](document.resolution for document in contents.documents)
    is_readable = [
        document.resolution not in ("changed", "missing") for document in contents.documents
    ]
    counts.update(
        unread=unread_count,
        alerts=selection.omitted_alert_count,
        matches=selection.omitted_match_count,
        texts=sum(
            not pair.differences and is_readable[pair.copy_index] and is_readable[pair.source_index]
            for pair in contents.pairs
        ),
    )
    return [
        template.format(counts[reason])
        for reason, template in _OMISSION_NOTES.items()
        if counts[reason]
    ]


def _format_subject(names: list[str]) -> str:
    return ", ".join(names[:_MAX_SUBJECT_NAMES] + ["…"] * (len(names) > _MAX_SUBJECT_NAMES))
