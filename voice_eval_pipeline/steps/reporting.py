"""`report` and the two exports."""

import hashlib
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from itertools import chain

import pyarrow as pa
from msgspec import UNSET
from msgspec.structs import asdict, replace

from voice_eval_pipeline.analysis.aggregates import INSTRUMENT_COLUMNS, assess_instrument
from voice_eval_pipeline.analysis.gates import apply_gates, is_complete, overall_status
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.figures import redefined
from voice_eval_pipeline.records.report import (
    REPORT_SCHEMA,
    CaptureSource,
    Provenance,
    Report,
    Spend,
    timestamp,
)
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey, TurnText
from voice_eval_pipeline.reports.config import resolved_config
from voice_eval_pipeline.reports.documents import json_chunks, parse_report
from voice_eval_pipeline.reports.exports import export_lines
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.reasons import report_warnings
from voice_eval_pipeline.scoring.indic import NORMALIZER_VERSION
from voice_eval_pipeline.steps.budget_projection import ceiling_inr
from voice_eval_pipeline.steps.expectations import judges_reasonings
from voice_eval_pipeline.steps.run import Run, Source
from voice_eval_pipeline.steps.scoring import Analysis, analyze, case_rows
from voice_eval_pipeline.store.files import Location, remove

REPORT_JSON, REPORT_HTML = "report.json", "report.html"


def report(run: Run, analysis: Analysis) -> Report:
    file, sources = run.file, run.sources()
    batches = {language: source.header.batch for language, source in sources.items()}
    earlier_replies = run.artifacts.make_room(batches if file.suite.output.retain_audio else {})
    remove(run.batch.judged_path)
    remove(run.batch.compared_path)
    # What aggregating freed goes back to the system before the largest lists are built.
    pa.default_memory_pool().release_unused()
    results = _results(run, sources, earlier_replies)
    gates = apply_gates(file, analysis.aggregates, subset=run.batch.manifest.subset)
    timings = pa.concat_tables(source.capture.timings(INSTRUMENT_COLUMNS) for source in sources.values())
    made = Report(
        schema_version=REPORT_SCHEMA,
        suite=file.suite.name,
        mode=file.suite.mode,
        created_at=timestamp(),
        gate_status=overall_status(gates),
        complete=is_complete(file.suite.mode, analysis.aggregates, results),
        mixed=any(source.header.batch != run.batch.id for source in sources.values()),
        under_test={variant: run.agent.describe(variant) for variant in file.variants},
        gates=gates,
        **asdict(analysis),
        spend=_spend(run),
        instrument=assess_instrument(timings),
        provenance=_provenance(run, sources),
        pricing=run.agent.price_snapshot(),
        config=resolved_config(run.agent),
        results=results,
    )
    made.warnings = [*run.checked.warnings, *_warnings(run, made)]
    _write(run, made)
    return made


def amend(run: Run, made: Report) -> None:
    """Once the judge has added to its rows: derives the report's figures and gates again, and rewrites it."""
    analysis = analyze(run, made.results)
    for name, value in asdict(analysis).items():
        setattr(made, name, value)
    made.gates = apply_gates(run.file, made.aggregates, subset=run.batch.manifest.subset)
    made.gate_status = overall_status(made.gates)
    remove(run.batch.compared_path)
    _write(run, made)


def _write(run: Run, made: Report) -> None:
    run.artifacts.write(REPORT_JSON, json_chunks(made))
    run.artifacts.write(REPORT_HTML, render_report(made).encode())


def stored_report(run: Run) -> Report:
    path = run.artifacts.folder / REPORT_JSON
    if not path.exists():
        raise VoiceEvalError(f"{run.batch.id} has no report yet; materialize `report` first")
    return parse_report(path.read_bytes(), path)


def export(run: Run, made: Report, name: str) -> Location:
    return run.artifacts.write(name, export_lines(name, made, run.file))


def _results(run: Run, sources: dict[str, Source], earlier_replies: set[str]) -> list[Result]:
    file, output = run.file, run.file.suite.output
    spoken: dict[TurnKey, TurnText] = {}
    reasonings: dict[TurnKey, dict[str, str]] = {}
    if output.include_transcripts:
        for source in sources.values():
            spoken |= source.capture.spoken()
            reasonings |= judges_reasonings(run, source.capture)
    variants, conditions = (
        {name: place for place, name in enumerate(names)} for names in (file.variants, file.conditions)
    )
    keyed = []
    for result in chain.from_iterable(case_rows(run, each) for each in sources.values()):
        key = TurnKey.of(result)
        if key in spoken:
            include_text(result, spoken[key])
        if result.expectations and key in reasonings:
            result.expectations.detail = reasonings[key]
        result.turn, result.repaired = result.turn or UNSET, result.repaired or UNSET
        if not file.is_matrix:
            result.variant = result.condition = UNSET
        if output.retain_audio:
            name, audio = _audio_name(run, key), sources[result.language].capture.audio_path(key)
            if not audio.exists() and name in earlier_replies:
                audio = run.artifacts.folder / name
            if audio.exists():
                result.retained_audio = name
                run.artifacts.write(name, audio.read_bytes())
        order = key.case_id, key.repetition, variants[key.variant], conditions[key.condition], key.turn or 0
        keyed.append((order, result))
    return [result for _, result in sorted(keyed, key=lambda pair: pair[0])]


def include_text(result: Result, spoken: TurnText) -> None:
    for text, words in ((result.transcript, spoken.transcript), (result.response, spoken.response)):
        if text and words is not None:
            text.redacted, text.text = False, words
    result.tool_calls = [f"{call.name}({call.arguments})" for call in spoken.tool_calls] or UNSET
    if result.error and spoken.error_detail:
        result.error = replace(result.error, detail=spoken.error_detail)


def _audio_name(run: Run, key: TurnKey) -> str:
    """An id that is no safe file name is cut down to one, and told apart by its digest."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", key.case_id).lstrip(".-")[:80]
    if name != key.case_id:
        name += f"-{hashlib.sha256(key.case_id.encode()).hexdigest()[:8]}"
    folder = f"audio/{key.variant}/{key.condition}" if run.file.is_matrix else "audio"
    turn = f"-t{key.turn}" if key.turn else ""
    return f"{folder}/{name}-r{key.repetition}{turn}.{run.agent.audio_suffix(key.variant)}"


def _spend(run: Run) -> Spend:
    budget_inr, projected_inr = run.file.suite.execution.budget_inr, run.projection.total_inr
    if run.file.suite.mode == "mock":
        return Spend(budget_inr, projected_inr, 0.0, 0.0)
    balance = run.workspace.ledger.balance(run.batch.account)
    return Spend(budget_inr, projected_inr, round(balance.total_inr, 6), round(balance.unsettled_inr, 6))


def _provenance(run: Run, sources: dict[str, Source]) -> Provenance:
    now = datetime.now(UTC)
    captures = {
        language: CaptureSource(
            batch=header.batch,
            captured_at=header.started_at,
            age_hours=round((now - datetime.fromisoformat(header.started_at)) / timedelta(hours=1), 2),
            carried_over=header.batch != run.batch.id,
            fingerprint=header.fingerprint,
            outdated=redefined(run.stored_definitions(sources[language].capture) or {}, run.definitions),
        )
        for language, header in ((language, source.header) for language, source in sources.items())
    }
    return Provenance(
        package_version=version("voice-eval-pipeline"),
        normalizer_version=NORMALIZER_VERSION,
        batch=run.batch.id,
        captures=captures,
        endpoints=run.checked.endpoints,
        audio_sha256={str(clip): facts.sha256 for clip, facts in run.checked.clips.items()},
        definitions=run.definitions,
    )


def _warnings(run: Run, made: Report) -> Iterator[str]:
    if run.batch.outcome_path.exists():
        began = f"{run.batch.manifest.created_at:%Y-%m-%d %H:%M} UTC"
        yield f"nothing was measured for this report: it scores the run of {began} again"
    if run.batch.manifest.subset:
        yield "only some cases were run, so the baseline and the history are left out"
    store = run.batch.store
    if store.key != run.file.key and not store.baseline_path(made.mode).exists():
        yield f"another suite has the key {run.file.key}, so this one, {store.key}, has no baseline yet"
    yield from report_warnings(made)
    if made.spend and (stopped := [r for r in made.results if r.error and r.error.type == Kind.BUDGET]):
        enough = made.spend.ledger_inr + ceiling_inr(run.checked, stopped)
        yield f"with a budget_inr of {math.ceil(enough * 100) / 100:.2f}, --resume would finish the run"
    if run.file.suite.intelligibility:
        spoken = (r for r in made.results if r.billable_units and r.billable_units.tts_bytes)
        if unchecked := sum(r.value("reply_wer") is None for r in spoken):
            yield f"{unchecked} of the spoken replies could not be transcribed, so they have no reply WER"
