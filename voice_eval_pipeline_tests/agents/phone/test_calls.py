"""Whole calls from a fixture, through the command."""

import json
import math

import pytest
import soundfile

from voice_eval_pipeline_tests.project import read_json

PRICE = {"per_minute": 6, "retrieved_at": "2099-01-01"}


def reply(at_ms=800, for_ms=1000, **more):
    return {"reply": [{"at_ms": at_ms, "for_ms": for_ms}]} | more


def column(rows, name):
    return [row["latency_ms"] and row["latency_ms"][name] for row in rows]


def about(*values, ms=12):
    return [None if value is None else pytest.approx(value, abs=ms) for value in values]


def flags(rows):
    return [row["flags"] for row in rows]


@pytest.mark.parametrize(
    "line",
    [{"protocol": "twilio"}, {"protocol": "exotel", "sample_rate": 24000}, {"protocol": "plivo"}],
    ids=str,
)
def test_a_greeting_a_keypad_and_an_interruption(calls, line):
    turns = [calls.say(), {"dtmf": "12#"}, calls.say(interrupt_after_ms=600)]
    greeting = [{"at_ms": 150, "for_ms": 2000}]
    scripts = [reply(greeting=greeting), reply(500, 6000), reply(1100, stops_after_ms=300)]
    code, rows = calls.run(turns, scripts, agent=line)
    assert (code, flags(rows)) == (0, [[], [], []])
    assert column(rows, "greeting") == about(150, None, None)
    assert column(rows, "speech_end_to_audible") == about(800, 500, 1100)
    assert column(rows, "barge_in_stop") == about(None, None, 300)
    first, _, third = (row["speech_ms"] for row in rows)
    assert first["caller"][0] > 2150 + 300
    assert [third["caller"][0] - third["agent"][0][0]] == about(600, ms=20)
    live = {gate["figure"] for gate in calls.report["gates"] if gate["status"] != "skipped"}
    rates = [
        "success",
        "no_response",
        "cut_in",
        "did_not_yield",
        "reply_choppy",
        "reply_cut_off",
        "reply_too_quiet",
    ]
    assert live == {"speech_end_to_audible_p95_ms", "longest_silence_p95_ms", *(f"{n}_rate" for n in rates)}


def test_each_failure_of_turn_taking_has_its_flag_and_is_drawn(calls, project):
    turns = [
        calls.say(),
        calls.say(),
        calls.say(300, backchannel_after_ms=1500),
        calls.say(),
        calls.say(interrupt_after_ms=200),
    ]
    scripts = [{}, reply(-300, 5000), reply(stops_after_ms=200), reply(500, 4000), {}]
    code, rows = calls.run(turns, scripts)
    assert flags(rows) == [["no_response"], ["cut_in"], ["false_stop"], [], ["no_response", "did_not_yield"]]
    assert code == 1
    rates = calls.report["aggregates"]["suite"]["flag_rates"]
    assert [rates[name] for name in ("no_response", "false_stop", "did_not_yield")] == [0.5, 1, 1]
    page = (project.out / "report.html").read_text("utf-8")
    assert page.count('<i class="caller alarm"') == 4 and "Turn 3, at 0:05.5: false stop" in page


def failed_figures(report):
    return [gate["figure"] for gate in report["gates"] if gate["status"] == "failed"]


@pytest.mark.parametrize(
    ("first_ms", "pause_ms", "longest", "failed"),
    [(800, 2500, 2500, []), (800, 4500, 4500, ["longest_silence_p95_ms"]), (2000, 2500, 500, [])],
    ids=["a filler", "a filler and a slow tool", "a whole reply"],
)
def test_the_caller_waits_for_more_after_a_filler(calls, first_ms, pause_ms, longest, failed):
    pieces = [{"at_ms": 500, "for_ms": first_ms}, {"at_ms": 500 + first_ms + pause_ms, "for_ms": 2000}]
    _, rows = calls.run([calls.say()], [{"reply": pieces}], agent={"filler_wait_ms": 5000})
    assert column(rows, "speech_end_to_audible") + column(rows, "longest_silence") == about(500, longest)
    assert failed_figures(calls.report) == failed


@pytest.mark.parametrize(
    ("script", "failed"),
    [
        (reply(for_ms=900, text="जी, एक मिनट।"), ["reply_only_filler_rate"]),
        (reply(for_ms=2500, text="जी, मैं चेक करके बताती हूँ।"), ["reply_only_filler_rate"]),
        (reply(for_ms=900, text="धन्यवाद।"), []),
        (reply(for_ms=900, text="Please hold.", hangs_up=True), []),
    ],
    ids=["a filler", "a long filler", "a short answer", "a transfer"],
)
def test_a_filler_that_no_answer_follows_fails(calls, script, failed):
    calls.run([calls.say()], [script], agent={"filler_wait_ms": 5000, "hang_up_wait_ms": 3000, "stt": {}})
    assert failed_figures(calls.report) == failed


def test_waiting_for_more_never_times_a_turn_out(calls):
    waits = {"filler_wait_ms": 5000, "hang_up_wait_ms": 3000}
    assert calls.run([calls.say()] * 2, [reply()] * 2, agent=waits, execution={"timeout_seconds": 4})[0] == 0


def test_a_silent_turn_times_the_agents_prompt_and_nothing_else(calls):
    turns = [calls.say(), {"silence_ms": 6000}, {"silence_ms": 2000}, calls.say()]
    code, rows = calls.run(turns, [reply(), reply(4000), {}, reply()], agent={"filler_wait_ms": 5000})
    assert (code, flags(rows)) == (0, [[], [], [], []])
    assert column(rows, "idle_prompt") == about(None, 4000, None, None)
    assert (
        column(rows, "speech_end_to_audible")
        == column(rows, "longest_silence")
        == about(800, None, None, 800)
    )


def test_a_call_without_a_greeting_fails_a_limit_on_greetings(calls):
    scripts = [reply(greeting=[{"at_ms": 100, "for_ms": 500}])]
    mute = {"variant": "mute", "cases": {"c0": {"agent": reply()}}}
    sections = {"variants": [{"name": "greets"}, {"name": "mute"}], "overrides": [mute]}
    code, rows = calls.run([calls.say()], scripts, **sections)
    assert (code, [row["quality"]["greeting_rate"] for row in rows]) == (0, [1, 0])
    calls.run([calls.say()], scripts, gates={"max_greeting_p95_ms": 1000}, **sections)
    assert "greeting_rate" in failed_figures(calls.report)


@pytest.mark.parametrize(("yields_by", "stop_ms"), [("clear", None), ("silence", 400)])
def test_a_reply_that_just_ends_is_a_yield_only_for_an_agent_that_never_clears(calls, yields_by, stop_ms):
    turns = [calls.say(), calls.say(interrupt_after_ms=600)]
    _, rows = calls.run(turns, [reply(), reply()], agent={"yields_by": yields_by})
    assert column(rows, "barge_in_stop") == about(None, stop_ms, ms=20)


def test_replies_are_transcribed_and_a_hang_up_can_be_expected(calls):
    turns = [
        calls.say(expect={"says": ["500"], "hangs_up": False}),
        calls.say(expect={"says": ["धन्यवाद", "नमस्ते"], "hangs_up": True}),
    ]
    scripts = [reply(text="आपका बिल पाँच सौ रुपये है"), reply(text="धन्यवाद", hangs_up=True)]
    code, rows = calls.run(turns, scripts, agent={"stt": {}})
    assert (code, [row["expectations"]["failed"] for row in rows]) == (1, [[], ["says[1]"]])
    scripts[1]["hangs_up"] = False
    assert calls.run(turns, scripts, agent={"stt": {}})[1][1]["expectations"]["failed"] == [
        "says[1]",
        "hangs_up",
    ]
    assert "रुपये" not in json.dumps(calls.report, ensure_ascii=False)


@pytest.mark.parametrize(
    ("second", "errors"),
    [
        (reply(hangs_up=True), [None, None, "HangUpError"]),
        ({"hangs_up": True}, [None, "HangUpError", "HangUpError"]),
        (reply(crashes=True), [None, "TransportError", "TransportError"]),
        (reply(for_ms=200_000), [None, "TimeoutError", "TimeoutError"]),
    ],
    ids=["hangs up", "hangs up unasked", "crashes", "talks for ever"],
)
def test_a_call_that_ends_early_fails_the_turns_that_were_left(calls, second, errors):
    code, rows = calls.run([calls.say()] * 3, [reply(), second, reply()], execution={"timeout_seconds": 9})
    assert (code, [row["error"] and row["error"]["type"] for row in rows]) == (3, errors)


def test_a_call_is_billed_in_whole_increments_and_planned_at_its_longest(calls, project):
    turns, scripts, limits = [calls.say()] * 2, [reply()] * 2, {"timeout_seconds": 40, "budget_inr": 12}
    _, rows = calls.run(turns, scripts, agent={"price": PRICE}, execution=limits)
    assert [row["cost"]["total_inr"] for row in rows] == [3, 3]
    _, rows = calls.run(turns, scripts, agent={"price": PRICE, "increment_seconds": 1}, execution=limits)
    assert sum(row["billable_units"]["call_seconds"] for row in rows) == 7
    dearer = calls.suite(turns, agent={"price": PRICE}, execution=limits | {"retries": 1})
    refused = project.cli("run", dearer, "--out", project.out)
    assert refused.returncode == 2 and "₹24.00" in refused.stderr


def test_a_calls_projection_includes_the_transcription_of_its_replies(calls, project):
    suite = calls.suite([calls.say()] * 2, agent={"stt": {}}, execution={"timeout_seconds": 59})
    assert json.loads(project.cli("plan", suite).stdout)["projected_cost"]["total_inr"] == 2 * 60 * 30 / 3600


@pytest.mark.parametrize(("stops_after_ms", "raised"), [(1900, []), (2100, ["did_not_yield"])])
def test_an_agent_has_two_seconds_to_yield(calls, stops_after_ms, raised):
    turns = [calls.say(), calls.say(2500, interrupt_after_ms=300)]
    assert flags(calls.run(turns, [reply(500, 6000), reply(stops_after_ms=stops_after_ms)])[1]) == [
        [],
        raised,
    ]


def test_variants_are_ranked_and_their_parameters_stay_private(calls):
    variants = [{"name": "production"}, {"name": "staging", "agent": {"url": "wss://staging.test/ws"}}]
    quicker = {"variant": "staging", "cases": {"c0": {"agent": reply(400)}}}
    agent = {"parameters": {"customer": "Asha"}}
    _, rows = calls.run([calls.say()], [reply()], agent=agent, variants=variants, overrides=[quicker])
    assert column(rows, "speech_end_to_audible") == about(800, 400)
    assert calls.report["config"]["variants"][1]["agent"]["url"] == "wss://staging.test/ws"
    assert "Asha" not in json.dumps(calls.report)


def test_a_slower_agent_fails_against_its_baseline(calls, project):
    calls.run([calls.say()], [reply()])
    baseline = project.out.rename(project.folder / "baseline")
    calls.run([calls.say()], [reply(1400)])
    done = project.cli("compare", baseline / "report.json", project.out / "report.json", "--out", "change")
    failed = [g for g in read_json(project.folder / "change/report.json")["gates"] if g["status"] == "failed"]
    assert done.returncode == 1 and [gate["figure"] for gate in failed] == ["speech_end_to_audible_p95_ms"]


def test_a_baseline_that_took_any_sound_for_speech_fakes_no_regression(calls, project):
    calls.run([calls.say()], [reply()])
    del calls.report["results"][0]["speech_ms"]["hearing"]
    (project.folder / "old.json").write_text(json.dumps(calls.report))
    calls.run([calls.say()], [reply(1400)])
    assert project.cli("compare", "old.json", project.out / "report.json", "--out", "change").returncode == 0


def test_an_agent_that_falls_silent_fails_the_limit_on_its_wait(calls, project):
    calls.run([calls.say()], [reply()])
    baseline = project.out.rename(project.folder / "baseline")
    calls.run([calls.say()], [{"reply": []}], gates={"max_no_response_rate": None})
    done = project.cli("compare", baseline / "report.json", project.out / "report.json", "--out", "change")
    failed = [g for g in read_json(project.folder / "change/report.json")["gates"] if g["status"] == "failed"]
    assert done.returncode == 1 and [gate["figure"] for gate in failed] == ["speech_end_to_audible_p95_ms"]


def test_the_line_is_seeded_at_a_stated_level_and_its_noise_never_stops(calls, project):
    def caller(condition):
        row = next(row for row in rows if row["condition"] == condition)
        start, end = (round(ms * 8) for ms in row["speech_ms"]["caller"])
        samples = soundfile.read(project.out / row["retained_audio"])[0][:, 0]
        return samples[start:end], samples[end + 1600 : end + 9600]

    def dbfs(samples):
        return pytest.approx(20 * math.log10(samples.std()), abs=1.5)

    lines = {"conditions": [{"name": "street", "noise_snr_db": 15}], "output": {"retain_audio": True}}
    _, rows = calls.run([calls.say()], [reply()], **lines)
    assert [*map(dbfs, caller("clean")), dbfs(caller("street")[1])] == [-23, -60, -38]
    before = caller("street")[1]
    _, rows = calls.run([calls.say()], [reply()], **lines)
    assert (caller("street")[1] == before).all()


def test_the_simulator_its_recording_and_the_kept_audio_all_give_the_same_figures(calls, project):
    turns = [calls.say(400), calls.say(800, interrupt_after_ms=300)]
    scripts = [reply(500, 3000, text="एक"), reply(600, 300, stops_after_ms=300, text="दो", hangs_up=True)]
    output = {"retain_audio": True, "include_transcripts": True}
    agent = {"protocol": "plivo", "stt": {}}
    code, heard = calls.run(turns, scripts, mode="simulated", agent=agent, output=output)
    assert (code, [row["response"]["text"] for row in heard]) == (0, ["एक", "दो"])
    waits, stops = column(heard, "speech_end_to_audible"), column(heard, "barge_in_stop")
    assert (waits, stops) == (about(600, 700, ms=150), about(None, 400, ms=150))

    kept = project.out / heard[0]["retained_audio"]
    assert project.cli("recordings", kept, "--caller-channel", 0, "--out", "kept").returncode == 0
    assert project.cli("record", "suites/support.yaml", "--out", "recorded.json").returncode == 0
    _, replayed = project.run("suites/support.yaml", "--mock-events", "recorded.json")
    for rows in (replayed["results"], read_json(project.folder / "kept/report.json")["results"]):
        assert column(rows, "speech_end_to_audible") == about(*waits)
        assert column(rows, "barge_in_stop") == about(*stops)


@pytest.mark.parametrize(
    ("turn", "sections", "named"),
    [
        ({"text": "hello"}, {}, "add caller.tts"),
        ({"silence_ms": 500_000}, {}, "outlasts execution.timeout_seconds"),
        ({"silence_ms": 500, "interrupt_after_ms": 0}, {}, "is silent"),
        ({"dtmf": "1"}, {"pipeline": {"llm": None}}, "not both"),
        ({"dtmf": "1"}, {"execution": {"timeout_seconds": 1}}, "must outlast"),
        ({"dtmf": "1"}, {"agent": {"price": PRICE | {"currency": "USD"}}}, "exchange_rates"),
        ({"dtmf": "1"}, {"agent": {"auth_env": "UNSET_TOKEN"}}, "UNSET_TOKEN"),
        ({"dtmf": "1", "expect": {"says": ["x"]}}, {}, "agent.stt"),
    ],
)
def test_a_suite_that_no_call_could_carry_out_is_refused(calls, project, turn, sections, named):
    done = project.cli("run", calls.suite([turn], **sections), "--out", project.out)
    assert done.returncode == 2 and named in done.stderr
