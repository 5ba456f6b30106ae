from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, LATENCY_TITLES, QUALITY_TITLES
from voice_eval_pipeline.records.recordings import RecordedTurn
from voice_eval_pipeline.records.report import Gate
from voice_eval_pipeline.records.result import (
    CallerFacts,
    CallSpeech,
    ConversationResult,
    EntityCounts,
    Expectations,
    TurnError,
)
from voice_eval_pipeline.reports.pages.recordings import CallRow, WorstRecordings
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline.reports.pages.worst import failed_gates, regressed_gates
from voice_eval_pipeline.reports.verdict import decide
from voice_eval_pipeline_tests.reports.samples import (
    comparison,
    failed_turn,
    gate,
    report,
    section,
    turn,
    words,
)

WAIT = {"name": "wait", "figure": "speech_end_to_audible_p95_ms"}
SPEECH = CallSpeech([61_000, 62_000], [[63_000, 64_000]])
VOID = TurnError("CallerError", "the caller's voice failed")


def findings(failed):
    return [(each.row.case_id, each.finding) for each in failed.turns]


def test_a_failed_gate_lists_only_its_own_turns_that_are_past_its_limit():
    own = {"variant": "large", "condition": "phone", "language": "hi-IN"}
    results = [
        turn("slow", wait=3000, **own),
        turn("slow", wait=4000, repetition=2, **own),
        turn("slower", wait=5000, tags=["loan"], **own),
        turn("healthy", wait=900, **own),
        turn("spoilt", wait=9000, lateness_ms=5000, **own),
        *(turn(key, wait=9000, **own | {key: "ta-IN"}) for key in own),
    ]
    gates = [
        gate(4800, 2000, **WAIT, **own),
        gate(5000, 2000, **WAIT, **own | {"language": None, "tag": "loan"}),
    ]
    by_language, by_tag = failed_gates(report(results, gates=gates))
    assert findings(by_language) == [("slower", "5,000 ms"), ("slow", "4,000 ms")]
    assert findings(by_tag) == [("slower", "5,000 ms")]


def regressed(before, after, **gate):
    failed = Gate(name="change", status="failed", delta=0.25, limit=0.02, **gate)
    return regressed_gates(comparison(gates=[failed]), report(after), zip(before, after, strict=False))[0]


def test_a_gate_against_the_baseline_lists_the_turns_that_got_worse():
    waits = {"steady": (650, 670), "always-slow": (5000, 5010), "slower": (900, 1300), "broke": (650, 3100)}
    before, after = ([turn(name, wait=both[side]) for name, both in waits.items()] for side in (0, 1))
    failed = regressed(before, [*after, turn("new", wait=9000)], figure=WAIT["figure"])
    assert findings(failed) == [
        ("new", "9,000 ms"),
        ("broke", "650 ms → 3,100 ms"),
        ("slower", "900 ms → 1,300 ms"),
    ]


def test_many_small_changes_are_listed_when_they_are_what_failed():
    before, after = ([turn(name, wait=wait) for name in "ab"] for wait in (600, 700))
    assert regressed(before, after, figure=WAIT["figure"]).case_count == 2


def test_newly_failed_expectations_name_their_cases_and_only_their_language():
    def outcome(*failed):
        return ConversationResult(2, list(failed), [], ended_by="agent", turns=1, void_attempts=0)

    known = turn("known", expectations=Expectations(1, ["says[0]"], []))
    before = [known, turn("otp", expectations=Expectations(1, [], [])), turn("pay", conversation=outcome())]
    after = [known, turn("otp", expectations=Expectations(1, ["says[0]"], []))]
    after += [turn("pay", conversation=outcome("outcome.backend")), turn("fine", language="ta-IN")]
    assert findings(regressed(before, after)) == [("otp", "says[0]"), ("pay", "outcome.backend")]
    failed = Gate(name="newly failed expectations", status="failed", delta=0.5, limit=0)
    assert decide(report(after), comparison(gates=[failed])).languages == ["en-IN"]


def test_slowest_is_the_slowest_whichever_languages_failed():
    results = [turn(f"hi{n}", wait=5000 + n, language="hi-IN") for n in range(20)]
    results += [turn(f"ta{n}", wait=900, language="ta-IN") for n in range(20)]
    gates = [gate(900, 800, **WAIT, language=code) for code in ("hi-IN", "ta-IN")]
    slowest = words(section(render_report(report(results, gates=gates)), "worst")).partition("Slowest")[2]
    assert (slowest.count("Hindi"), slowest.count("Tamil")) == (10, 0)


def test_calls_that_failed_only_on_their_waits_are_named_and_drawn_first():
    results = [turn(f"flagged{n}", flags=["cut_in"], speech_ms=SPEECH) for n in range(12)]
    results += [turn(f"slow{n}", wait=6000 + n, speech_ms=SPEECH) for n in range(3)]
    page = render_report(report(results, gates=[gate(6000, 3000, **WAIT)]))
    failed, drawn = words(section(page, "failed")), words(section(page, "calls"))
    assert "slow2 English , at 1:02 6,002 ms" in failed and "flagged" not in failed
    assert drawn.index("slow2") < drawn.index("slow0") < drawn.index("flagged")
    assert section(page, "calls").count('class="caller alarm"') == 10


def test_recordings_keep_long_waits_beside_any_number_of_flagged_calls():
    worst = WorstRecordings()
    calls = [(f"slow{wait}", wait, []) for wait in (6000, 12_000, 9000)]
    for name, wait, flags in calls + [(f"flagged{n}", 500, ["cut_in"]) for n in range(200)]:
        turns = [RecordedTurn(name, 1, {"speech_end_to_audible": wait}, flags, flags, SPEECH)]
        worst.add(CallRow.of(name, 70, turns), turns)
    slowest = ["slow12000", "slow9000", "slow6000"]
    assert [each.case_id for each in worst.waits[:3]] == [row.name for row in worst.rows[:3]] == slowest
    assert {*slowest, "flagged0"} <= {turns[0].case_id for turns in worst.calls}
    assert (len(worst.calls), len(worst.rows)) == (10, 100)


def test_a_failed_greeting_or_outcome_is_shown_by_its_name():
    found = ConversationResult(
        expected=3,
        failed=["greeting.says[0]", "outcome.backend"],
        unchecked=["outcome.judge[0]"],
        names={"greeting.says[0]": "discloses recording"},
        ended_by="transfer",
        turns=1,
        void_attempts=0,
    )
    results = [turn("promise", conversation=found, quality={"outcome_pass_rate": 0})]
    failed = Gate(
        name="outcome", status="failed", direction="min", actual=0, threshold=1, figure="outcome_pass_rate"
    )
    page = render_report(report(results, gates=[failed]))
    assert "discloses recording, outcome.backend" in words(section(page, "failed"))
    shown = words(section(page, "conversations"))
    assert "0 of 1 completed conversation" in shown and "transferred (1)" in shown
    assert "discloses recording 1 promise" in shown
    assert "outcome.judge[0] could not be checked" in shown


def test_void_attempts_are_counted_once_each_and_as_the_callers():
    results = [turn("saved", turn=n, attempts=2, attempt_errors=[VOID]) for n in (1, 2)]
    results.append(failed_turn("lost", VOID, attempts=2, attempt_errors=[VOID, VOID]))
    page = render_report(report(results))
    assert "3 void attempts, through the simulated caller" in words(section(page, "conversations"))
    assert "not the agent" in words(section(page, "failures")) and "only on a retry" not in page


def test_the_page_says_which_figures_come_from_a_synthetic_voice():
    page = render_report(report([turn(caller=CallerFacts(synthetic_voice=True)), turn(language="ta-IN")]))
    assert "A synthetic voice spoke 1 of the 2 turns" in words(section(page, "headlines"))
    languages = words(section(page, "languages"))
    assert "en-IN 1 turn in a synthetic voice" in languages and languages.count("synthetic") == 1
    assert "synthetic" not in words(render_report(report()))


def test_a_gate_on_any_figure_finds_the_turn_behind_it():
    bad = turn("bad", flags=[flag.name for flag in FLAGS], entities=EntityCounts(2, [0]))
    bad.quality, bad.latency_ms = dict.fromkeys(QUALITY_TITLES, 0.5), dict.fromkeys(LATENCY_TITLES, 900)
    run = report([bad, failed_turn("down", TurnError("Dropped", "the line went dead"))])
    for figure in FIGURES.values():
        limit = {"direction": "min", "threshold": 1} if figure.higher_is_better else {"threshold": 0}
        run.gates = [Gate(name=figure.label, figure=figure.name, status="failed", **limit)]
        (failed,) = failed_gates(run)
        assert [each.row.case_id for each in failed.turns] == ["down" if figure.column == "passed" else "bad"]
