"""`report`: the gated figures and every row as report.json, with the retained audio and the judge's table."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from itertools import chain, product
from pathlib import Path

import pyarrow as pa
from msgspec import UNSET
from msgspec.structs import asdict, replace

from voice_eval_pipeline.analysis.aggregates import INSTRUMENT_COLUMNS, assess_instrument
from voice_eval_pipeline.analysis.expectations import conversation_expectations, expectations_of
from voice_eval_pipeline.analysis.gates import apply_gates, is_complete, overall_status
from voice_eval_pipeline.analysis.outcomes import GREETING, WHOLE_CONVERSATION
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.judge import intent_entity, tables
from voice_eval_pipeline.judge.client import Answer, Answers, usage_of
from voice_eval_pipeline.judge.rubrics import INTENT_ENTITY
from voice_eval_pipeline.metrics.figures import redefined
from voice_eval_pipeline.records.report import (
    REPORT_SCHEMA,
    CaptureSource,
    ConversationRow,
    Provenance,
    Report,
    Spend,
    timestamp,
)
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey, TurnText
from voice_eval_pipeline.reports.documents import json_chunks, parse_report, without_text
from voice_eval_pipeline.reports.warnings import report_warnings
from voice_eval_pipeline.scoring.indic import NORMALIZER_VERSION
from voice_eval_pipeline.steps.aggregates import stored_aggregates
from voice_eval_pipeline.steps.budget_projection import ceiling_inr
from voice_eval_pipeline.steps.case_records import records_rows, release_memory
from voice_eval_pipeline.steps.judgments import stored_judgments
from voice_eval_pipeline.steps.run import Run, Source
from voice_eval_pipeline.steps.suite_config import resolved_config
from voice_eval_pipeline.store.files import copy_atomically
from voice_eval_pipeline.store.outputs import REPORT_JSON, Artifacts
from voice_eval_pipeline.suite.judge import JudgeSettings

INTENT_ENTITY_COLUMNS = ("ground_truth", "asr_output", "audio_file", "context")
JUDGE_FILES = [f"judge/{name}" for name in (intent_entity.RESULTS_FILE, *tables.OTHER_FILES)]
_AUDIO_ENDING = re.compile(r"-r\d+(-t\d+)?\.\w+$")


def report(run: Run) -> Report:
    """Gates the aggregates, and writes the report."""
    file, sources, analysis = run.file, run.sources(), stored_aggregates(run)
    run.clear_artifacts()
    release_memory()
    results = _results(run, sources)
    gates = apply_gates(file, analysis.aggregates, subset=run.batch.manifest.subset)
    timings = pa.concat_tables(source.capture.timings(INSTRUMENT_COLUMNS) for source in sources.values())
    made = Report(
        schema_version=REPORT_SCHEMA,
        suite=file.suite.name,
        mode=file.suite.mode,
        created_at=timestamp(),
        gate_status=overall_status(gates),
        complete=is_complete(file.suite.mode, analysis.aggregates, results),
        mixed=run.carried_over,
        under_test={variant: run.agent.describe(variant) for variant in file.variants},
        gates=gates,
        **asdict(analysis),
        spend=_spend(run),
        instrument=assess_instrument(timings),
        provenance=_provenance(run, sources),
        pricing=run.agent.price_snapshot(),
        config=resolved_config(run.agent),
        conversations=[ConversationRow.of(row, row.conversation) for row in results if row.conversation],
        results=results,
    )
    made.warnings = [*run.checked.warnings, *_warnings(run, made)]
    path = run.artifacts.write(REPORT_JSON, json_chunks(made))
    # The next run clears a user's folder, and this run may yet be reviewed or promoted.
    if run.artifacts.own and made.includes_text:
        Artifacts(run.batch.artifacts).write(REPORT_JSON, json_chunks(without_text(made)))
    elif run.artifacts.own:
        copy_atomically(path, run.batch.artifacts / REPORT_JSON)
    if file.suite.judge:
        _write_judge_table(run, file.suite.judge, results)
    run.results["report"] = made
    return made


def stored_report(run: Run) -> Report:
    """The run's report, which is read from disk unless this process made it."""
    if "report" not in run.results:
        path = run.artifacts.folder / REPORT_JSON
        if not path.exists():
            raise VoiceEvalError(f"{run.batch.id} has no report yet; materialize `report` first")
        run.results["report"] = parse_report(path.read_bytes(), path)
    made: Report = run.results["report"]
    return made


def transcript_rows(
    run: Run, results: Iterable[Result], columns: Sequence[str]
) -> Iterator[dict[str, object]]:
    """A row for each turn with a transcript and a reference.

    `columns` name the reference, the transcript, the audio and, if there is a fourth, the context.
    """
    for result in results:
        if result.transcript and result.edits:
            case = run.cases[result.case_id]
            said = case.turn(result.turn or None, result.answer)
            values = (
                said.reference,
                result.transcript.text,
                str(run.file.resolve(said.audio).resolve()),
                case.context,
            )
            row: dict[str, object] = {"case_id": result.case_id, "language": result.language}
            row |= zip(columns, values, strict=False)
            if result.turn:
                row["turn"] = result.turn
            if result.variant:
                row |= {"variant": result.variant, "condition": result.condition}
            yield row


def judged_results(run: Run, results: Iterable[Result]) -> list[Result]:
    """The turns whose transcripts the judge is asked about."""
    if not (run.file.suite.judge and run.file.suite.output.include_transcripts):
        return []
    return [row for row in results if row.transcript and row.edits]


def _write_judge_table(run: Run, settings: JudgeSettings, results: list[Result]) -> None:
    """Writes the files that `voice-eval judge` would give for these turns, from the stored judgments."""
    dataset = tables.dataset_of(
        list(transcript_rows(run, judged_results(run, results), INTENT_ENTITY_COLUMNS))
    )
    stored = [stored_judgments(run, source.capture).meanings for source in run.sources().values()]
    known = {question: answer for each in stored for question, answer in each.items()}
    asked = intent_entity.questions_of(dataset)
    answers = {each: known.get(each, Answer(problem="not asked")) for _, each in asked}
    usage = usage_of(settings, INTENT_ENTITY, list(answers.values()))
    with run.artifacts.writing(*JUDGE_FILES):
        intent_entity.write_meanings(
            dataset, Answers(answers, usage), settings, run.artifacts.folder / "judge"
        )


def _results(run: Run, sources: dict[str, Source]) -> list[Result]:
    file, output = run.file, run.file.suite.output
    spoken: dict[TurnKey, TurnText] = {}
    reasonings: dict[tuple[TurnKey, str], str] = {}
    if output.include_transcripts:
        for source in sources.values():
            spoken |= source.capture.spoken()
            judged = stored_judgments(run, source.capture).replies
            reasonings |= {(key, statement): found.reasoning for key, statement, found in judged}
    variants, conditions = (
        {name: place for place, name in enumerate(names)} for names in (file.variants, file.conditions)
    )
    keyed = []
    for result in chain.from_iterable(records_rows(run, each.capture) for each in sources.values()):
        key = TurnKey.of(result)
        if key in spoken:
            include_text(result, spoken[key])
        if reasonings:
            _include_reasonings(run, result, reasonings)
        result.turn, result.repaired = result.turn or UNSET, result.repaired or UNSET
        if not file.is_matrix:
            result.variant = result.condition = UNSET
        if output.retain_audio:
            name, audio = _audio_name(run, key), sources[result.language].capture.audio_path(key)
            if audio.exists():
                run.artifacts.write(name, audio.read_bytes())
            if (run.artifacts.folder / name).exists():
                result.retained_audio = name
        order = key.case_id, key.repetition, variants[key.variant], conditions[key.condition], key.turn or 0
        keyed.append((order, result))
    return [result for _, result in sorted(keyed, key=lambda pair: pair[0])]


def _include_reasonings(run: Run, row: Result, reasonings: dict[tuple[TurnKey, str], str]) -> None:
    """Adds the judge's reasoning about the row's reply and its conversation, by the expectation's place."""
    case, key = run.cases[row.case_id], TurnKey.of(row)
    turns = {"greeting": GREETING, "outcome": WHOLE_CONVERSATION}
    for found, expected in (
        (row.expectations, expectations_of(case.turn(key.turn, row.answer), run.file.suite)),
        (row.conversation, conversation_expectations(case)),
    ):
        judged = (each for each in expected if each.key == "judge")
        about = {
            e.place: (replace(key, turn=turns.get(e.place.split(".")[0], key.turn)), e.item) for e in judged
        }
        if found and (
            detail := {place: reasonings[each] for place, each in about.items() if each in reasonings}
        ):
            found.detail = detail


def include_text(result: Result, spoken: TurnText) -> None:
    for text, words in ((result.transcript, spoken.transcript), (result.response, spoken.response)):
        if text and words is not None:
            text.redacted, text.text = False, words
    if result.caller and result.caller.improvised:
        result.caller.text = spoken.said
    result.tool_calls = [f"{call.name}({call.arguments})" for call in spoken.tool_calls] or UNSET
    if result.error and spoken.error_detail:
        result.error = replace(result.error, detail=spoken.error_detail)


def audio_in_the_way(run: Run, out: Path) -> list[str]:
    """The files in a folder that have a name which the run's retained audio may take."""
    found = [path.relative_to(out).as_posix() for path in (out / "audio").rglob("*")]
    lines = product(run.cases if found else (), run.file.variants, run.file.conditions)
    stems = {_audio_stem(run, *each) for each in lines}
    return [name for name in found if (end := _AUDIO_ENDING.search(name)) and name[: end.start()] in stems]


def _audio_name(run: Run, key: TurnKey) -> str:
    stem, turn = (
        _audio_stem(run, key.case_id, key.variant, key.condition),
        f"-t{key.turn}" if key.turn else "",
    )
    return f"{stem}-r{key.repetition}{turn}.{run.agent.audio_suffix(key.variant)}"


def _audio_stem(run: Run, case_id: str, variant: str, condition: str) -> str:
    """An id that is not a safe file name is shortened to one, and told apart by its digest."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", case_id).lstrip(".-")[:80]
    if name != case_id:
        name += f"-{hashlib.sha256(case_id.encode()).hexdigest()[:8]}"
    return f"audio/{variant}/{condition}/{name}" if run.file.is_matrix else f"audio/{name}"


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
        audio_sha256=run.checked.audio_digests,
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
