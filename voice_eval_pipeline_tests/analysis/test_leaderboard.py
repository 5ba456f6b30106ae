from voice_eval_pipeline_tests.vendor import turn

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
        variants=[{"name": name} for name in ("careful", "quick", "poor")],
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


def test_version_1_figures_and_gates_describe_the_first_variant_on_the_clean_line(project):
    code, report = matrix(project)
    aggregates = report["aggregates"]
    assert (code, aggregates["suite"]["sample_count"], len(report["results"])) == (0, 5, 30)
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
