import json

from voice_eval_pipeline_tests.agents.phone.test_live_calls import KEY, answers_a_key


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
