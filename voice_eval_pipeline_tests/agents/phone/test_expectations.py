import pytest

ASKS_FOR_NOTHING = {"never_says": ["OTP"]}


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
