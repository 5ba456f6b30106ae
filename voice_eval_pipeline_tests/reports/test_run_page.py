from pathlib import Path

import msgspec
import pytest

from voice_eval_pipeline.records.report import (
    CaptureSource,
    Combination,
    ConditionEffect,
    Difference,
    Instrument,
    LeaderboardRow,
    Provenance,
    Report,
    Spend,
    Standing,
)
from voice_eval_pipeline.records.result import EntityCounts, Text, TurnError
from voice_eval_pipeline.reports.display import unbeaten_table
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.verdict import decide
from voice_eval_pipeline_tests.reports.samples import (
    cohort,
    comparison,
    failed_turn,
    gate,
    report,
    section,
    turn,
    words,
)

FOREIGN = Path(__file__).parents[3] / "shared/data/golden/all-pass/foreign-report.json"
CASE = {
    "id": "bill",
    "reference": "send my bill today",
    "entities": ["send", {"value": "today", "aliases": []}],
}


@pytest.mark.parametrize("mode", ["simulated", "mock"])
def test_a_run_that_is_not_live_says_so_before_anything_else(mode):
    page = render_report(report(mode=mode))
    top = words(page).partition("helpline")[0]
    assert top.startswith(mode) and "not any vendor's performance" in top
    assert f"<title>[{mode}]" in page
    assert "No vendor was paid" in page


def test_the_verdict_names_the_failed_gate_before_any_figure():
    page = render_report(report(gates=[gate(0.1), gate(0.5), gate(0.5, None)]))
    top = words(page).partition("Headline figures")[0]
    assert "Failed 1 of 2 gates failed; every turn completed." in top
    assert "Normalized WER mean: 0.500 is above the limit of 0.250" in top


def test_the_verdict_counts_the_gates_of_the_baseline_and_the_judge_too():
    page = render_report(report(gates=[gate(0.1), gate(0.1, kind="judge")]), comparison=comparison())
    assert "Failed 1 of 3 gates failed; every turn completed." in words(page)


def test_figures_that_are_worse_than_the_baseline_are_marked():
    run = report([turn(language="hi-IN"), turn(language="ta-IN")])
    page = render_report(run, comparison=comparison())
    shown = words(section(page, "languages"))
    assert "Hindi hi-IN 1 0.500" in shown and "Tamil ta-IN 1 Δ 0.500" in shown
    assert shown.count("Δ") == 2 and "Δ worse than the baseline" in shown
    assert "Normalized WER mean 0.500 worse than baseline" in words(section(page, "headlines"))
    assert "worse than" not in words(render_report(run))


def test_a_failed_turn_makes_the_run_incomplete_though_every_gate_passed():
    results = [
        turn(),
        failed_turn("a", TurnError("Timeout", "no audio in time", None, "tts")),
        *(failed_turn(name, TurnError("Refused", "the key was refused", 403, "stt")) for name in "bc"),
    ]
    page = render_report(report(results))
    assert "Incomplete 1 of 1 gate passed; 3 of 4 turns did not complete." in words(page)
    assert words(section(page, "failures")).endswith(
        "STT 2 Refused (403) the key was refused Tamil b, c TTS 1 Timeout no audio in time Tamil a"
    )


def test_a_calls_page_names_no_stage_and_ranks_no_error_rate():
    figures = {"indic_wer": Standing(None, None, None), "success_rate": Standing(0.5, None, None)}
    results = [turn(), failed_turn("a", TurnError("Dropped", "the line went dead"))]
    page = render_report(report(results, leaderboard={"suite": [LeaderboardRow("quick", figures, True)]}))
    assert "did not complete. 1 turn: Dropped, the line went dead" in words(page)
    assert "stage" not in words(section(page, "failures")).lower()
    assert "All languages Success rate Change quick unbeaten 0.500" in words(section(page, "leaderboard"))


def test_a_run_in_which_nothing_completed_shows_no_score():
    page = render_report(report([failed_turn("a", TurnError("Budget", "no budget is left"))]))
    assert words(section(page, "headlines")).endswith("Success rate 0.000")


def test_headlines_carry_their_interval_and_a_thin_p95_says_so():
    run = report([turn(wait=1000), turn("other", wait=2000)])
    run.aggregates.suite.intervals = {"normalized_wer": (0.4, 0.625)}
    shown = words(section(render_report(run), "headlines"))
    assert "Normalized WER mean 0.500 0.400 to 0.625" in shown
    assert "Speech end to audible p95 1,950 ms too few samples (2)" in shown
    assert "too few" not in words(section(render_report(report([turn()] * 20)), "headlines"))


def test_a_broken_language_stands_out_behind_a_passing_mean():
    results = [turn(heard="send my bill today"), turn(language="hi-IN"), turn(language="ta-IN")]
    gates = [gate(0.333, 0.4), gate(0.5, 0.45, language="ta-IN")]
    shown = words(section(render_report(report(results, gates=gates)), "languages"))
    assert "English en-IN 1 0.000" in shown
    assert "Hindi hi-IN 1 ! 0.500" in shown
    assert "Tamil ta-IN 1 ✕ 0.500" in shown


def test_a_tag_whose_gate_failed_survives_the_cap():
    results = [turn(tags=[f"tag-{n:02}" for n in range(50)]), turn(heard="send my bill today", tags=["zz"])]
    shown = words(section(render_report(report(results, gates=[gate(tag="zz")])), "tags"))
    assert shown.index("zz") < shown.index("tag-00")
    assert "Showing 30 of 51 tags" in shown


def test_the_spans_of_a_turn_add_up():
    shown = words(section(render_report(report()), "time"))
    assert shown.endswith(
        "Endpointing Transcript LLM TTS Handoff Total All 450 ms 100 ms 400 ms 240 ms 10 ms 1,200 ms"
    )


def test_a_suite_that_only_transcribes_shows_the_latency_that_it_has():
    run = report([turn(latency_ms={"stt_finalization_after_speech_end": 130})])
    run.aggregates.suite.breakdown_ms = None
    page = render_report(run)
    assert "STT finalization p95 130 ms" in words(section(page, "headlines"))
    assert 'id="time"' not in page


def test_included_text_is_aligned_and_missed_entities_are_named():
    page = render_report(report([turn(with_text=True, entities=EntityCounts(2, [1]))], [CASE]))
    shown = words(section(page, "worst"))
    assert "1 substituted, 1 deleted, 0 inserted; 4 reference words" in shown
    assert "Missed entities: today" in shown
    assert '<span class="equal"><bdi>send</bdi><bdi>send</bdi></span>' in page


@pytest.mark.parametrize("transcript", [Text.digest("send my bell"), Text("0", 12, True, "send my bell")])
def test_a_redacted_page_holds_no_words_even_if_the_records_do(transcript):
    results = [
        turn("first", transcript=transcript, entities=EntityCounts(2, [1])),
        failed_turn("a", TurnError("Refused", "refused", 422, "llm", detail="you said: send my bell")),
    ]
    page = render_report(report(results, [CASE | {"id": "first"}]))
    assert not any(word in page for word in ("bill", "bell", "today", "send"))
    assert "first English 0.500 0.500 1 1 0 4" in words(section(page, "worst"))


def test_each_case_appears_once_by_its_worst_repetition():
    results = [turn(), turn(heard="", repetition=2), turn("fine", heard="send my bill today")]
    misheard = words(section(render_report(report(results)), "worst")).partition("Slowest")[0]
    assert "bill English, repetition 2 1.000" in misheard
    assert misheard.count("bill English") == 1


def test_doubts_come_before_the_figures():
    captures = {"en-IN": CaptureSource("older", "2026-02-26T20:30:05Z", 72, True, "f" * 64)}
    run = report(
        warnings=["Prices are old."],
        instrument=Instrument(80, 200, 1, 2, trustworthy=False),
        provenance=Provenance("1.0.0", 1, "newer", captures, [], {}),
    )
    top = words(render_report(run)).partition("Normalized WER")[0]
    assert "Carried over: English (3 days old)." in top
    assert "Do not trust the timings" in top
    assert "Prices are old." in top


def test_spend_stands_beside_the_cost_of_completed_turns():
    shown = words(render_report(report(spend=Spend(10, 4, 1.5, 0.5), mode="live")))
    assert "completed turns ₹0.250 Ledger, with failed attempts ₹1.50 Of that, never settled ₹0.500" in shown


def test_with_variants_the_main_sections_describe_the_first_on_the_clean_line():
    first = turn(variant="small", condition="clean")
    others = [
        turn(variant="small", condition="phone", wait=9000, flags=["reply_silent"]),
        turn(variant="large", condition="clean", wait=9000),
    ]
    change = Difference(-0.125, (-0.2, -0.05), 30)
    run = report(
        [first],
        leaderboard={
            "en-IN": [
                LeaderboardRow("small", {"normalized_wer": Standing(0.5, (0.4, 0.6), None)}, False),
                LeaderboardRow("large", {"normalized_wer": Standing(0.375, None, change)}, True),
            ]
        },
        condition_effects=[ConditionEffect("small", "phone", {"normalized_wer": Difference(0.25, None, 30)})],
    )
    run.results = [*others, first]
    run.aggregates.by_combination = [Combination("small", "clean", cohort([first]), {})]
    page = render_report(run)
    assert "9,000" not in page and "Reply silent" in section(page, "flags")
    assert "describes small on the clean line" in words(page)
    assert "Cost of completed turns ₹0.750" in words(page)
    assert "large unbeaten 0.375 −0.125 −0.200 to −0.050" in words(section(page, "leaderboard"))
    assert "phone small +0.250" in words(section(page, "conditions"))


@pytest.mark.skipif(not FOREIGN.exists(), reason="the shared golden reports are absent")
def test_a_report_with_only_version_1_fields_renders():
    page = render_report(msgspec.json.decode(FOREIGN.read_bytes(), type=Report))
    assert "Passed 6 of 6 gates passed" in words(page)
    assert "EOS to first audio p95 990 ms ≤ 2,500 ms passed" in words(section(page, "gates"))


def test_long_names_keep_the_end_that_tells_them_apart():
    page = render_report(report([turn(f"{'recordings/' * 20}call-{n}.wav") for n in (17, 18)]))
    assert "/call-17.wav" in page and "/call-18.wav" in page


def test_each_line_is_explained():
    run = report(condition_effects=[ConditionEffect("small", "bad", {})])
    run.config["conditions"] = [{"name": "bad", "noise_snr_db": 10.0, "gain_db": -6.0, "packet_loss": 0.05}]
    shown = words(section(render_report(run), "conditions"))
    assert "The bad line: noise 10 dB below the speech, 6 dB quieter, 5% of packets lost." in shown


def test_a_variant_that_failed_against_its_baseline_is_not_shown_as_unbeaten():
    board = [LeaderboardRow("default", {"success_rate": Standing(1, None, None)}, True)]
    run, compared = report(leaderboard=dict.fromkeys(("suite", "hi-IN", "ta-IN"), board)), comparison()
    compared.gates[0].language = "ta-IN"
    shown = words(section(render_report(run, comparison=compared), "leaderboard"))
    assert (shown.count("default regressed"), shown.count("default unbeaten")) == (2, 1)
    rows = unbeaten_table(run, decide(run, compared))[1]
    assert rows == [["All", "none"], ["hi-IN", "default"], ["ta-IN", "none"]]


def test_the_verdict_names_the_variant_whose_turns_failed():
    run = report([turn(), failed_turn("a", TurnError("Dropped", "dead"), variant="flaky", condition="clean")])
    assert decide(run).reasons[0] == "1 turn failed (ta-IN; flaky/clean): Dropped: dead"
    assert "Dropped, dead; in Tamil; of flaky/clean" in words(render_report(run))
