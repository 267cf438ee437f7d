"""Runs the engine over files, to add their documents to a state or to check them against it."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from streamdedup.connectors.files import outputs, sorted_run
from streamdedup.connectors.files.fingerprints import spool_pipes
from streamdedup.connectors.files.job import Job
from streamdedup.connectors.files.manifest import MANIFEST_NAME, list_result_names
from streamdedup.connectors.files.provenance import encode_provenance_header
from streamdedup.connectors.files.source import FileSource
from streamdedup.connectors.pipeline import Pipeline
from streamdedup.core.errors import SettingError
from streamdedup.engine.decision_order import validate_keep
from streamdedup.engine.engine import Engine
from streamdedup.formats import Input, find_inputs
from streamdedup.settings import DECLARATIONS, Settings, validate_id_field
from streamdedup.state.backends.factory import is_redis_url


def resolve_inputs(
    names: list[str], output_directory: Path | None, force: bool, settings: Settings,
    annotate: bool = False,
) -> list[Input]:  # fmt: skip
    """Return the inputs for `names`. Raise `SettingError` if the run would destroy a file."""
    validate_keep(validate_id_field(settings))
    if annotate and output_directory is None:
        raise SettingError("--annotate writes files: add --out")
    directory = output_directory and output_directory.resolve()
    result_names = [*list_result_names(directory, annotate), MANIFEST_NAME] if directory else []
    is_result = partial(outputs.is_result_path, directory, names=result_names)
    if (
        settings.state
        and not is_redis_url(settings.state)
        and is_result(Path(settings.state).expanduser().resolve())
    ):
        raise SettingError("the results would replace the state: choose another --out")
    inputs = find_inputs(names, settings, is_result)
    if output_directory is not None:
        outputs.validate_output_directory(output_directory, force, annotate)
    return inputs


def run_files(
    inputs: list[Input], output_directory: Path | None, settings: Settings,
    on_progress: outputs.ProgressCallback, check_only: bool = False, annotate: bool = False,
) -> outputs.RunReport:  # fmt: skip
    """Add every record of `inputs` to the state or, with `check_only`, compare it only.

    After each batch, calls `on_progress` with the batch's size in bytes and the running summary.
    """
    if is_sorted := settings.keep != "first":
        on_progress = sorted_run.divide_progress(on_progress)
    if output_directory is None and settings.state is None:
        # The keywords would be neither written nor stored.
        settings = replace(
            settings, keywords=0, explicit_names=settings.explicit_names | {"keywords"}
        )
    if settings.state is None and not settings.explicit_names & {"id_field", "revisions"}:
        # A column that is merely called "id" may hold anything, such as a section's name.
        settings = replace(
            settings, revisions=False, explicit_names=settings.explicit_names | {"revisions"}
        )
    with (
        ExitStack() as cleanup,
        Engine(settings, create=not check_only, read_only=check_only) as engine,
    ):
        job = None
        if settings.state and not check_only:
            job = Job(engine, inputs, output_directory, cleanup)
            inputs = job.inputs
        if is_sorted:
            inputs = [spool_pipes(source, cleanup) for source in inputs]
        source = FileSource(inputs, engine.settings, job)
        sink: outputs.FileSink = outputs.StdoutSink(on_progress)
        if output_directory is not None:
            header = encode_provenance_header(engine)
            sink = outputs.DirectorySink(
                output_directory,
                inputs,
                on_progress,
                header,
                annotate,
                engine.settings.keywords > 0,
            )
        cleanup.callback(sink.close)
        if is_sorted:
            sorted_run.SortedRun(engine, source, sink, on_progress, cleanup).process_all()
        else:
            # With keywords, the deciding thread is the bottleneck, so an extra batch would wait.
            prefetch_extra = not engine.settings.keywords
            Pipeline(
                engine, source, sink, engine.thread_count, prefetch_extra, check_only
            ).process_all()
        source.field_usage.validate_named_fields()
        sink.report.summary.compared_fields = source.field_usage.list_compared_paths()
        if engine.settings.measure in DECLARATIONS["ignore"].measures:
            tokenize = engine.analyzer.tokenize_documents
            sink.report.summary.shared_texts = (
                sink.shared_text_sampler.find_shared_texts(tokenize) or msgspec.UNSET
            )
        if check_only:
            sink.report.summary.stored_documents = sum(engine.get_status_counts().values())
            sink.report.summary.matched_documents = len(sink.report.matched_seqs)
        sink.finalize_output(job.list_input_digests() if job else [])
        if job:
            job.release_inputs()
    return sink.report
