import pytest

from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.records.turn import Event
from voice_eval_pipeline_tests.reports.samples import section, words
from voice_eval_pipeline_tests.vendor import SAID, turn

SLOW = {"tts": {"chunks": [{"at_ms": 520, "bytes": 9600}]}}
MISHEARD = "please book a cap"


def matrix(project):
    def override(entry, **where):
        return where | {"cases": {f"c{n}": entry for n in range(5)}}

    overrides = [
        override(turn(MISHEARD), variant="quick"),
        override(turn(MISHEARD, **SLOW), variant="poor"),
        override(turn("please", **SLOW), variant="careful", condition="phone"),
    ]
    suite = project.suite(
        [{}] * 5,
        variants=[
            {"name": name, "pipeline": {"llm": {"max_tokens": most}}}
            for name, most in (("careful", 50), ("quick", 50), ("poor", 60))
        ],
        conditions=[{"name": "phone", "telephone": True}],
    )
    return project.run(suite, "--mock-events", project.fixture([turn(**SLOW)] * 5, overrides=overrides))


def test_only_a_variant_that_another_beats_on_everything_is_unmarked(project):
    board = matrix(project)[1]["leaderboard"]["en-IN"]
    assert {row["variant"]: row["unbeaten"] for row in board} == {
        "careful": True,
        "quick": True,
        "poor": False,
    }
    assert board[1]["figures"]["speech_end_to_audible_p95_ms"]["against_first"]["delta"] == -500


def test_version_1_figures_describe_the_first_variant_on_the_clean_line(project):
    code, report = matrix(project)
    aggregates = report["aggregates"]
    assert (code, aggregates["suite"]["sample_count"], len(report["results"])) == (1, 5, 30)
    assert aggregates["by_condition"]["phone"]["quality"]["normalized_wer"]["mean"] == 0.75
    assert report["condition_effects"][0]["changes"]["normalized_wer"]["delta"] == 0.75


def test_a_plain_suite_has_no_trace_of_variants(project):
    _, report = project.run(project.mock_suite([{}], [turn()]))
    assert list(report["aggregates"]) == ["suite", "by_language", "by_tag"]
    assert not {"leaderboard", "variant", "condition"} & {*report, *report["results"][0]}


def test_a_variant_cannot_win_by_failing_the_hard_cases(project):
    suite = project.suite([{}] * 2, variants=[{"name": "steady"}, {"name": "fragile"}])
    fails = {"variant": "fragile", "cases": {"c1": {"error": "down"}}}
    _, report = project.run(
        suite, "--mock-events", project.fixture([turn(), turn(MISHEARD, **SLOW)], overrides=[fails])
    )
    assert report["leaderboard"]["suite"][0]["unbeaten"]


def test_each_line_has_its_own_ranking_and_the_page_says_what_the_variants_are(project):
    report = matrix(project)[1]
    on_the_phone = report["leaderboard_by_condition"]["phone"]["en-IN"]
    assert [row["variant"] for row in on_the_phone if row["unbeaten"]] == ["quick"]
    board = words(section((project.out / "report.html").read_text("utf-8"), "leaderboard"))
    assert "pipeline.llm.max_tokens 50 50 60" in board and "English en-IN phone line" in board


def ending_at(*moments):
    """A segment that ends at each."""
    events = []
    for at in moments:
        events.append({"at_ms": at - 50, "type": "events", "signal_type": "START_SPEECH"})
        events.append({"at_ms": at, "type": "events", "signal_type": "END_SPEECH"})
        events.append({"at_ms": at + 10, "type": "data", "transcript": SAID if at == moments[-1] else ""})
    return turn(stt=events)


def test_a_variant_cannot_win_by_cutting_the_caller_off(project):
    suite = project.suite([{}] * 2, variants=[{"name": "patient"}, {"name": "hasty"}])
    hasty = {"variant": "hasty", "cases": {"c0": ending_at(100, 260), "c1": ending_at(260)}}
    fixture = project.fixture([ending_at(290)] * 2, overrides=[hasty])
    _, report = project.run(suite, "--mock-events", fixture)
    assert [row["flags"] for row in report["results"]] == [[], ["cut_in"], [], []]
    standings = [(row["unbeaten"], row["disqualified_by"]) for row in report["leaderboard"]["suite"]]
    assert standings == [(True, []), (False, ["cut_in"])]


@pytest.mark.parametrize(("resumed_ms", "cut_in"), [(1100, True), (1800, False)])
def test_a_late_end_of_speech_is_a_cut_in_if_the_same_speech_goes_on(resumed_ms, cut_in):
    moments = [("speech_end", 1000), ("vad_end", 1050), ("vad_start", resumed_ms), ("vad_end", 2000)]
    events = [*(Event(*each) for each in moments), Event("stt_transcript", 2100, 9), Event("stt_done", 2100)]
    assert Timeline(events, None).cut_in is cut_in


def test_a_suite_without_a_reply_sees_what_a_line_does_to_the_latency_that_it_has(project):
    late = turn()
    late["stt"][2]["at_ms"] += 200
    suite = project.suite(
        pipeline={"llm": None, "tts": None}, conditions=[{"name": "phone", "telephone": True}]
    )
    fixture = project.fixture([turn()], overrides=[{"condition": "phone", "cases": {"c0": late}}])
    (effect,) = project.run(suite, "--mock-events", fixture)[1]["condition_effects"]
    assert effect["changes"]["stt_finalization_after_speech_end_p95_ms"]["delta"] == 200


@pytest.mark.parametrize("gated", [True, False])
def test_a_variant_that_is_past_a_limit_neither_wins_nor_beats_another(project, gated):
    variants = [{"name": "careful"}, {"name": "quick", "gated": gated}]
    suite = project.suite([{}], variants=variants, gates={"max_indic_wer": 0.1})
    quick = {"variant": "quick", "cases": {"c0": turn(MISHEARD)}}
    _, report = project.run(suite, "--mock-events", project.fixture([turn(**SLOW)], overrides=[quick]))
    for board in report["leaderboard"].values():
        assert [(row["unbeaten"], row["past_limits"]) for row in board] == [
            (True, []),
            (False, ["indic_wer"]),
        ]
    shown = words(section((project.out / "report.html").read_text("utf-8"), "leaderboard"))
    assert "quick Past a limit: Indic WER mean ! 0.250" in shown


def test_a_variant_that_fails_most_of_its_turns_cannot_win_even_without_a_limit(project):
    suite = project.suite([{}] * 3, variants=[{"name": "a"}, {"name": "b"}], gates={"min_success_rate": None})
    fails = {"variant": "b", "cases": {"c0": turn(), "c1": {"error": "down"}, "c2": {"error": "down"}}}
    _, report = project.run(suite, "--mock-events", project.fixture([turn(**SLOW)] * 3, overrides=[fails]))
    assert [row["unbeaten"] for row in report["leaderboard"]["suite"]] == [True, False]
