"""A kind of agent that another package installs, from its suite file to its report."""

import json

import pytest

from voice_eval_pipeline_tests.project import CHECKOUT

CASES = [
    {"id": f"c{n}", "language": language, "turns": [{"text": "hello", "expect": {"says": ["hello"]}}]}
    for n, language in enumerate(("hi", "ta"))
]


@pytest.fixture
def suite(project, monkeypatch):
    """Puts a package with the entry point on the path of the commands that the test starts."""
    (package := project.folder / "site/parrot-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    entry_point = "parrot = voice_eval_pipeline_tests.agents.parrot:Parrot"
    (package / "entry_points.txt").write_text(f"[voice_eval_pipeline.agents]\n{entry_point}\n")
    monkeypatch.setenv("PYTHONPATH", f"{package.parent}:{CHECKOUT}")

    def write(**sections):
        agent = {"protocol": "parrot", "options": {"wait_ms": 900}}
        gates = {"each_language": {"max_speech_end_to_audible_p95_ms": 500}}
        path = project.suites / "support.yaml"
        path.write_text(json.dumps({"agent": agent, "gates": gates, "cases": CASES} | sections))
        return path

    return write


def exit_code(project, *args):
    process = project.start(*args)
    process.communicate(timeout=300)
    return process.returncode


def test_it_is_budgeted_retried_gated_and_reported(project, suite):
    assert exit_code(project, "run", suite(execution={"retries": 1}), "--out", "out") == 1
    report = json.loads((project.out / "report.json").read_bytes())
    assert [(row["attempts"], row["cost"]["total_inr"]) for row in report["results"]] == [(2, 1), (1, 1)]
    assert (report["spend"]["projected_inr"], report["spend"]["ledger_inr"]) == (4, 3)
    assert "900 ms" in (project.out / "report.html").read_text("utf-8")


def test_dagster_replays_it_from_a_fixture(project, suite):
    entries = [
        {"agent": {"text": text, "reply": [{"at_ms": ms, "for_ms": 1}]}}
        for text, ms in (("bye", 300), ("hello", 900))
    ]
    assert (
        exit_code(project, "materialize", suite(mode="mock", mock_events=project.fixture(entries).name)) == 1
    )
    failed = {
        (gate["figure"], gate["language"]) for gate in project.latest()["gates"] if gate["status"] == "failed"
    }
    assert failed == {("expectation_pass_rate", None), ("speech_end_to_audible_p95_ms", "ta-IN")}
