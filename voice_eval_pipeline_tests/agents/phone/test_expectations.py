import signal

import pytest

from voice_eval_pipeline.agents import listening
from voice_eval_pipeline_tests.agents.phone.test_live_calls import answers_a_key
from voice_eval_pipeline_tests.project import wait_for
from voice_eval_pipeline_tests.providers.stacks import END, START, data

ASKS_FOR_NOTHING = {"never_says": ["OTP"]}
# The calls that `transcribed_call` has had.
PLACED = []


def reply(text):
    return {"reply": [{"at_ms": 300, "for_ms": 600}], "text": text}


def test_a_spoken_reply_fails_through_its_transcript(calls):
    """Over sockets: the simulator plays both the agent and the recogniser."""
    turn = calls.say(400, expect={"says": ["4500"]})
    code, (row,) = calls.run(
        [turn],
        [reply("किस्त साढ़े चार हज़ार है, अपना ओटीपी बताइए")],
        agent={"stt": {}, "reply_wait_ms": 10_000},
        mode="simulated",
        expect=ASKS_FOR_NOTHING,
    )
    assert (code, row["expectations"]["failed"]) == (1, ["suite.never_says[0]"])
    assert row["billable_units"]["reply_audio_seconds"] > 0


@pytest.mark.parametrize(
    ("script", "code", "how"),
    [({}, 1, "failed"), (reply(None), 3, "unchecked")],
    ids=["silent", "untranscribed"],
)
def test_a_reply_that_is_not_known_never_passes(calls, script, code, how):
    gates = {"max_no_response_rate": None}
    found, (row,) = calls.run([calls.say(expect=ASKS_FOR_NOTHING)], [script], agent={"stt": {}}, gates=gates)
    assert (found, row["expectations"][how]) == (code, ["never_says[0]"])
    assert row["quality"]["expectation_pass_rate"] == 0


@pytest.fixture
def transcribed_call(calls, agent_at, server, monkeypatch):
    """A live suite of one call, whose reply goes to `server` to be transcribed."""
    monkeypatch.setenv("SARVAM_API_KEY", "key-5c1e")
    monkeypatch.setattr(listening, "QUIET_SECONDS", 0.3)
    PLACED.clear()

    def answers(socket):
        PLACED.append(socket)
        answers_a_key(socket)

    agent = {"protocol": "exotel", "url": agent_at(answers), "stt": {"base_url": server.url}}
    return calls.suite([{"dtmf": "1"}], agent=agent, expect=ASKS_FOR_NOTHING)


def test_half_of_a_transcript_meets_no_expectation(project, transcribed_call, server, monkeypatch):
    monkeypatch.setattr(listening, "OWED_SECONDS", 0.5)
    server.reply = [START, END, data("please tell me"), START, END]
    code, report = project.run(transcribed_call)
    assert (code, report["results"][0]["expectations"]["unchecked"]) == (3, ["suite.never_says[0]"])


def test_a_call_is_kept_through_a_kill_and_its_reply_is_transcribed_later(project, transcribed_call, server):
    server.reply = [START]
    process = project.start("run", transcribed_call, "--out", "out")
    wait_for(lambda: server.seen)
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)
    server.reply = [START, END, data("your OTP")]
    code, report = project.run(transcribed_call, "--resume")
    assert (code, report["results"][0]["expectations"]["failed"], len(PLACED)) == (
        1,
        ["suite.never_says[0]"],
        1,
    )


def test_a_transcript_is_paid_for_once_and_again_only_for_another_recogniser(
    project, transcribed_call, server
):
    server.reply = [START, END, data("hello")]
    spent = [project.run(transcribed_call, *flags)[1]["spend"]["ledger_inr"] for flags in ([], ["--resume"])]
    transcribed_call.write_text(
        transcribed_call.read_text().replace('"base_url"', '"mode": "codemix", "base_url"')
    )
    server.reply = [START, END, data("your OTP")]
    code, report = project.run(transcribed_call, "--resume")
    assert (code, len(PLACED)) == (1, 1)
    assert [*spent, report["spend"]["ledger_inr"]] == pytest.approx(
        [30 / 3600, 30 / 3600, 60 / 3600], abs=1e-6
    )
    transcribed_call.write_text(transcribed_call.read_text().replace('"mode": "codemix", ', ""))
    code, back = project.run(transcribed_call, "--resume")
    assert (code, back["spend"]["ledger_inr"]) == (0, report["spend"]["ledger_inr"])


def test_what_follows_a_backchannel_is_checked_as_part_of_the_reply(calls):
    """The agent says one second, pauses for longer than the caller's "हाँ", and says two more."""
    pieces = [{"at_ms": 300, "for_ms": 1000}, {"at_ms": 2300, "for_ms": 1900}]
    turns = [calls.say(), calls.say(300, backchannel_after_ms=400)]
    _, rows = calls.run(turns, [{"reply": pieces, "text": "जी"}, {}], agent={"stt": {}, "quiet_ms": 1500})
    assert [row["billable_units"].get("reply_audio_seconds", 0) for row in rows] == [4, 0]


def test_a_reply_is_scored_and_fingerprinted_in_the_language_that_it_is_transcribed_in(calls):
    case, found = {"id": "c0", "language": "ta-IN", "turns": [calls.say()]}, []
    for stated in ({}, {"tts_language": "hi-IN"}):
        _, (row,) = calls.run([], [reply("नमस्ते, बताइए")], agent={"stt": {}}, cases=[case | stated])
        found.append((row["flags"], calls.report["provenance"]["captures"]["ta-IN"]["fingerprint"]))
    (unstated_flags, unstated), (stated_flags, stated) = found
    assert (unstated_flags, stated_flags, unstated == stated) == (["reply_wrong_script"], [], False)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"expect": {"hangs_up": True}}, "put it on the case's last turn"),
        ({"expect": {"no_tool": True}}, "cannot see"),
        ({"expect": ASKS_FOR_NOTHING, "backchannel_after_ms": 200}, "owed no reply"),
    ],
)
def test_plan_refuses_what_a_call_could_not_show(calls, project, second, message):
    suite = calls.suite([calls.say(), calls.say(**second), calls.say()], [{}] * 3, agent={"stt": {}})
    done = project.cli("plan", suite)
    assert (done.returncode, message in " ".join(done.stderr.split())) == (2, True), done.stderr
