import json
import time

from voice_eval_pipeline_tests.agents.phone.test_live_calls import KEY, answers_a_key, media, messages
from voice_eval_pipeline_tests.voices import voice


def test_check_calls_each_distinct_agent_once_and_names_the_one_that_is_mute(calls, agent_at, project):
    answering, mute = agent_at(answers_a_key), agent_at(list)
    urls = {"production": answering, "twin": answering, "staging": mute}
    variants = [{"name": name, "agent": {"url": url}} for name, url in urls.items()]
    done = project.cli("check", calls.suite(KEY * 2, agent={"protocol": "exotel"}, variants=variants))
    found = [(each["name"], each["problem"]) for each in json.loads(done.stdout)["checks"]]
    assert found == [
        (f"Agent exotel {answering} (production)", None),
        (f"Agent exotel {mute} (staging)", "the agent did not answer"),
    ]
    assert done.returncode == 3


def test_check_fails_an_agent_that_a_run_would_fail(calls, agent_at, project):
    def slow(socket):
        for message in messages(socket):
            if message["event"] == "dtmf":
                time.sleep(0.6)
                socket.send(media(voice(1700, dbfs=-48)))

    agent, gates = {"protocol": "exotel", "url": agent_at(slow)}, {"max_speech_end_to_audible_p95_ms": 300}
    done = project.cli("check", calls.suite(KEY, agent=agent, gates=gates))
    [problem] = (each["problem"] for each in json.loads(done.stdout)["checks"])
    assert done.returncode == 3 and "speech end to audible" in problem and "too quiet" in problem
