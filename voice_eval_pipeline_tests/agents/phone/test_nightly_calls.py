"""A suite of calls, night after night in Dagster: baseline, history, a backfill and alerts."""

import pandas as pd
import pytest

from voice_eval_pipeline_tests.orchestration.conftest import receiving_alerts

LANGUAGES = ("hi-IN", "ta-IN")


@pytest.mark.slow
def test_a_slow_night_alerts_as_does_its_backfill_until_the_agent_recovers(calls, project, monkeypatch):
    turns = [calls.say(expect={"never_says": ["OTP"]}), {"dtmf": "1"}]
    cases = [{"id": f"c{n}", "language": language, "turns": turns} for n, language in enumerate(LANGUAGES)]

    def suite(tamil_ms):
        """The agent answers Hindi in 400 ms."""
        scripts = ({"reply": [{"at_ms": ms, "for_ms": 600}], "text": "OK"} for ms in (400, tamil_ms))
        fixture = project.fixture([{"turns": [{"agent": script}] * 2} for script in scripts])
        return calls.suite(turns, agent={"stt": {}}, mode="mock", mock_events=fixture.name, cases=cases)

    project.run(suite(400))
    assert project.cli("baseline", suite(400), "--promote", "latest").returncode == 0
    with receiving_alerts(monkeypatch) as alerts:
        nights = (1200, ()), (1200, ("--language", "ta")), (400, ())
        codes = [project.cli("materialize", suite(ms), *flags).returncode for ms, flags in nights]

    assert codes == [1, 1, 0]
    assert [alert["title"].split(": ")[1] for alert in alerts] == ["regression", "regression", "recovered"]
    assert "+800 ms is above the limit of +250 ms; worst in ta-IN" in alerts[0]["message"]
    assert "mixes languages from different runs" in alerts[1]["message"]
    history = pd.read_parquet(project.data / "support/history").sort_values("measured_at")
    waits = history[history.metric == "speech_end_to_audible_p95_ms"]
    assert waits[waits.cohort == "ta-IN"].value.tolist() == [400, 1200, 1200, 400]
    assert waits[waits.cohort == "hi-IN"].carried_over.tolist() == [False, False, True, False]
