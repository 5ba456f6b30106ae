"""Each page with every section present, every list overfull, and one given text wherever a user's can go."""

from msgspec.structs import replace

from voice_eval_pipeline.languages import LANGUAGES
from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, HEADLINES
from voice_eval_pipeline.records.comparison import CaseChange, ConfigChange, Evidence
from voice_eval_pipeline.records.report import (
    CaptureSource,
    Combination,
    ConditionEffect,
    Difference,
    LeaderboardRow,
    Provenance,
    Standing,
)
from voice_eval_pipeline.records.result import EntityCounts, Text, TurnError
from voice_eval_pipeline.reports.pages.comparison import render_comparison
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.pages.trend import render_trend
from voice_eval_pipeline.reports.scores import ScoredRow, render_scores, summarize_scores
from voice_eval_pipeline.scoring.transcripts import TranscriptPair
from voice_eval_pipeline_tests.reports.samples import (
    cohort,
    comparison,
    failed_turn,
    gate,
    history_row,
    report,
    turn,
)

CHANGE = Difference(-1234.5, (-2345.6, 1234.5), 60, "worse")
CHANGES = dict.fromkeys(FIGURES, CHANGE)


def speech(text: str, letter: str, size: int) -> str:
    """Long words of a four-byte letter, which normalization keeps."""
    return text + f" {letter * 40}" * min(size // 30, 100)


def run_page(text: str, size: int) -> str:
    names = [f"{n}{text}" for n in range(size // 10)]
    heard = turn(
        transcript=Text("0", 1, False, speech(text, "𐌱", size)), entities=EntityCounts(20, list(range(20)))
    )
    heard.flags = [flag.name for flag in FLAGS]
    everything = cohort([heard], intervals=dict.fromkeys(FIGURES, (0.1, 1234.5)))
    standings = {figure.name: Standing(0.5, (0.1, 0.9), CHANGE) for figure in HEADLINES[:4]}
    run = report(
        [heard],
        [{"id": name, "reference": speech(text, "𐌰", size), "entities": [text] * 20} for name in names[:50]],
        suite=text,
        created_at=text,
        warnings=names,
        gates=[gate(name=name, tag=name) for name in names],
        leaderboard={
            code: [LeaderboardRow(name, standings, True) for name in names[:50]] for code in LANGUAGES
        },
        condition_effects=[ConditionEffect(name, name, CHANGES) for name in names],
        provenance=Provenance(
            text, 1, text, dict.fromkeys(LANGUAGES, CaptureSource(text, text, 5, True, text)), names, {}
        ),
        pricing={"retrieved_at": text},
    )
    run.under_test = {text: {"LLM": text}}
    run.config["variants"] = [{"name": f"{n}{text}", text: f"{n}{text}"} for n in range(40)]
    run.results = [replace(heard, case_id=names[n % len(names)]) for n in range(size)]
    run.results += [failed_turn(name, TurnError(kind, text)) for kind in names[:40] for name in names[:5]]
    run.aggregates.by_language = dict.fromkeys([text, *LANGUAGES], everything)
    run.aggregates.by_tag = dict.fromkeys(names, everything)
    run.aggregates.by_combination = [Combination(text, text, everything, {})]
    return render_report(run)


def comparison_page(text: str, size: int) -> str:
    names = [f"{n}{text}" for n in range(size // 10)]
    cohorts = {name: {figure.name: CHANGE for figure in HEADLINES} for name in names}
    case = CaseChange(
        case_id=text,
        repetition=1,
        variant=text,
        condition=text,
        baseline_status="passed",
        candidate_status="failed",
        normalized_wer_delta=1,
        eos_to_first_audio_delta_ms=1,
    )
    compared = comparison(
        warnings=names,
        evidence=Evidence(CHANGES, cohorts, cohorts, cohorts),
        config_diff=[ConfigChange(name, text, {"nested": text}) for name in names],
        cases=[case] * size,
    )
    compared.gates = [replace(compared.gates[0], name=name) for name in names]
    compared.candidate.suite = compared.baseline.created_at = text
    return render_comparison(compared)


def trend_page(text: str, size: int) -> str:
    metrics = [figure.name for figure in HEADLINES]
    variants = [f"{n}{text}" for n in range(10)]
    runs = [f"{n}{text}" for n in range(size // 50 + 3)]
    rows = [
        history_row(
            night, 12345.6, run=run, metric=metric, variant=variant, configuration=run, carried_over=True
        )
        for night, run in enumerate(runs)
        for metric in metrics
        for variant in variants
    ]
    return render_trend(rows, suite=text, cohort=text)


def scores_page(text: str, size: int) -> str:
    heard = TranscriptPair(speech(text, "𐌰", size), speech(text, "𐌱", size), "ur-IN", (), [(text,)] * 20)
    row = ScoredRow(2, text, heard, turn().edits, EntityCounts(20, list(range(20))), True)
    rows = [replace(row, heard=heard._replace(language=code)) for code in LANGUAGES]
    names = [f"{n}{text}" for n in range(3)]
    summary = summarize_scores(text, dict.fromkeys(names, rows), [text])
    return render_scores(summary, dict.fromkeys(names, [row] * size))


PAGES = [run_page, comparison_page, trend_page, scores_page]
