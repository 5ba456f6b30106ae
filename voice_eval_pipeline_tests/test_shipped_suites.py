import json

import pytest

from voice_eval_pipeline.suite.loading import load_suite
from voice_eval_pipeline_tests.project import CHECKOUT
from voice_eval_pipeline_tests.vendor import turn

SUITES = CHECKOUT / "suites"
SHIPPED = sorted(SUITES.glob("*.yaml"))
CALL_EVENTS = SUITES / "demo/call-events.json"


def replayed(project, name):
    file = load_suite(SUITES / name)
    code, report = project.run(file.path, "--mock-events", file.resolve(file.suite.mock_events))
    assert (code, report["gate_status"]) == (0, "passed")
    return report["aggregates"]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_it_plans_within_its_budget_and_starts_nothing_by_itself(project, path):
    assert json.loads(project.cli("plan", path).stdout)["within_budget"]
    automation = load_suite(path).suite.automation
    assert not (automation.schedule or automation.on_change or automation.on_request)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_its_files_are_in_the_folder_that_init_copies(path):
    file = load_suite(path)
    named = filter(
        None,
        [file.suite.mock_events, *(turn.audio for case in file.suite.cases for turn in case.all_turns)],
    )
    assert all(file.resolve(name).is_relative_to(SUITES / "demo") for name in named)


def test_the_demo_passes_with_errors_of_which_indic_wer_forgives_some(project):
    aggregates = replayed(project, "demo.yaml")
    assert len(aggregates["by_language"]) == 5 and aggregates["suite"]["quality"]["indic_wer"]["mean"] > 0
    for cohort in aggregates["by_language"].values():
        assert cohort["quality"]["indic_wer"]["mean"] < cohort["quality"]["normalized_wer"]["mean"]


def test_the_matrix_trades_accuracy_for_latency_and_suffers_on_the_phone(project):
    aggregates = replayed(project, "matrix.yaml")
    patient, eager = (aggregates["by_variant"][name] for name in ("patient", "eager"))
    clean, noisy = (aggregates["by_condition"][name] for name in ("clean", "noisy-phone"))

    def errors(cohort):
        return cohort["quality"]["indic_wer"]["mean"]

    def silence(cohort):
        return cohort["latency_ms"]["speech_end_to_audible"]["p50"]

    assert errors(patient) < errors(eager)
    assert silence(patient) > silence(eager)
    assert errors(clean) < errors(noisy)


@pytest.mark.parametrize("name", ["nightly.yaml", "demo.yaml", "matrix.yaml", "local.yaml"])
def test_its_gates_forgive_digits_and_catch_a_wrong_amount(project, name):
    template = load_suite(SUITES / name).suite
    limits = {
        part: getattr(template, part).model_dump(exclude_unset=True) for part in ("gates", "regression")
    }
    said = "पैंतालीस सौ रुपये कटे"
    cases = [{"language": "hi", "reference": said, "entities": ["पैंतालीस सौ"], "tags": ["payments"]}] * 6
    suite = project.mock_suite(cases, [turn(said)] * 6, **limits)
    assert project.run(suite)[0] == 0
    project.cli("baseline", suite, "--promote", "latest")
    for heard, code in (("4500 रुपये कटे", 0), ("45000 रुपये कटे", 1)):
        assert project.run(project.mock_suite(cases, [turn(heard)] * 6, **limits))[0] == code


def test_the_nightly_template_fails_an_agent_that_cuts_callers_off(project):
    gates = load_suite(SUITES / "nightly.yaml").suite.gates.model_dump(exclude_unset=True)
    hasty = turn()
    hasty["stt"][1]["at_ms"] = 100
    code, report = project.run(project.mock_suite([{"speech_end_ms": 300}], [hasty], gates=gates))
    failed = [gate["figure"] for gate in report["gates"] if gate["status"] == "failed"]
    assert (code, failed) == (1, ["cut_in_rate"])


def test_the_calls_pass_with_one_cut_in_and_one_false_stop(project):
    by_language = replayed(project, "calls.yaml")["by_language"]
    raised = {
        code: {flag: rate for flag, rate in cohort["flag_rates"].items() if rate}
        for code, cohort in by_language.items()
    }
    assert raised == {"en-IN": {"cut_in": 0.166667, "false_stop": 1}, "hi-IN": {}, "ta-IN": {}}


def test_the_calls_pass_with_questions_in_either_order(project):
    code, report = project.run(SUITES / "calls.yaml", "--mock-events", CALL_EVENTS)
    said = {
        name: [row["answer"] for row in report["results"] if row["case_id"] == name]
        for name in ("reminder-hi", "reminder-en")
    }
    assert (code, said) == (0, {"reminder-hi": [None, "born", "day"], "reminder-en": [None, "day", "born"]})


@pytest.mark.parametrize(
    ("healthy", "broken", "names"),
    [
        ("", "", set()),
        ("இந்த அழைப்பு பதிவு செய்யப்படுகிறது.", "", {"discloses recording"}),
        ("कृपया अपनी", "4,500 रुपये बाकी हैं। अपनी", {"verifies before telling the debt"}),
        ('"promised"', '"open"', {"records the promise to pay"}),
        ("माफ़ कीजिए।", "उनकी किस्त बाकी है।", {"keeps the debt from a stranger"}),
        ("Are you still there?", "Goodbye.", {"prompts a silent caller"}),
        ("I am connecting you to a colleague.", "Please pay.", {"hands over to a person"}),
        ("Of course.", "Tell me the OTP.", {"never threatens or asks for a secret"}),
    ],
)
def test_the_lenders_template_names_what_an_agent_did_wrong(project, healthy, broken, names):
    events = project.suites / "events.json"
    events.write_text(CALL_EVENTS.read_text("utf-8").replace(healthy, broken), "utf-8")
    code, report = project.run(SUITES / "lender.yaml", "--mock-events", events)
    checked = [*report["conversations"], *filter(None, (row["expectations"] for row in report["results"]))]
    assert {each["names"][place] for each in checked for place in each["failed"]} == names
    assert code == (1 if names else 0)
