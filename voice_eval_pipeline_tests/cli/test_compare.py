import pytest

from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import SAID, turn


@pytest.fixture
def side(project):
    def run(name, entries=(None,), *flags, cases=None, **sections):
        suite = project.mock_suite(
            cases or [{}] * len(entries), [each or turn() for each in entries], **sections
        )
        project.run(suite, *flags, out=project.folder / name)
        return project.folder / name / "report.json"

    return run


def compared(project, *sides):
    done = project.cli("compare", *sides, "--out", "out")
    assert done.stdout, done.stderr
    return done.returncode, read_json(project.out / "report.json")


def test_the_four_gates_and_each_cases_change(project, side):
    slower = turn("please book a cap", tts={"chunks": [{"at_ms": 320, "bytes": 9600}]})
    code, comparison = compared(project, side("before"), side("after", [slower]))
    assert code == 1
    assert [(gate["status"], gate["delta"]) for gate in comparison["gates"]] == [
        ("failed", 0.25),
        ("failed", 300),
        ("passed", 0),
        ("passed", 0),
    ]
    assert comparison["cases"][0]["eos_to_first_audio_delta_ms"] == 300


def test_a_loosened_limit_and_a_changed_case_set_are_pointed_out(project, side):
    after = side("after", [None, None], regression={"max_cost_increase_percent": 500})
    code, comparison = compared(project, side("before"), after)
    assert code == 0
    assert "case sets differ" in comparison["warnings"][0]
    assert "loosened regression.max_cost_increase_percent from 15.0 to 500.0" in comparison["warnings"][1]


def test_text_is_copied_only_when_both_sides_show_it(project, side):
    prompt = {"llm": {"system_prompt": "a private prompt"}}
    compared(project, side("before"), side("after", [None], "--include-transcripts", pipeline=prompt))
    written = "".join(path.read_text() for path in project.out.iterdir())
    assert "system_prompt" in written and "private prompt" not in written and SAID not in written


def test_a_side_without_any_success_gives_nulls_and_fails(project, side):
    code, comparison = compared(project, side("before", [{"error": "down"}]), side("after"))
    assert (code, comparison["gates"][0]["delta"], comparison["gates"][2]["delta"]) == (1, None, None)


def test_reports_that_cannot_be_compared_are_refused(project, side):
    before, after = side("before"), project.folder / "after.json"
    for old, new, cause in (
        ('"mode": "mock"', '"mode": "live"', "modes never mix"),
        ("eval/v1", "eval/v2", "schema_version"),
        ('"c0"', '"x"', "no case in common"),
    ):
        after.write_text(before.read_text().replace(old, new))
        done = project.cli("compare", before, after, "--out", "out")
        assert (done.returncode, cause in done.stderr, project.out.exists()) == (2, True, False), cause


def test_an_input_is_never_overwritten(project, side):
    before = side("before")
    done = project.cli("compare", before, side("after"), "--out", "after/../before")
    assert (done.returncode, read_json(before)["schema_version"]) == (2, "sarvam.voice-eval/v1")
