"""Money and paid work when a vendor, a clip or the machine fails in the middle of a run."""

import json
import socket

import pytest
import soundfile

from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.measure import processes, runner
from voice_eval_pipeline.steps.suite_config import suite_config
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline_tests.vendor import NO_CREDIT, turn

DOWN = {"error": {"status_code": 503}}
HINDI_PROMPT = {"tts": None, "llm": {"system_prompt": "आप एक बैंक के सहायक हैं। " * 100, "max_tokens": 100}}


def plan(project, suite):
    return json.loads(project.cli("plan", suite).stdout)


def test_a_budget_at_the_ceiling_is_enough_and_one_below_it_is_warned_of(project, vendor):
    usage = {"prompt_tokens": 6000, "completion_tokens": 100}
    vendor.default = turn(llm={"chunks": [{"at_ms": 0, "content": "जी"}], "usage": usage})

    def suite(budget_inr):
        return project.suite(
            [{}] * 4, pipeline=HINDI_PROMPT, execution={"budget_inr": budget_inr, "concurrency": 4}
        )

    roomy = plan(project, suite(100))
    assert (roomy["warnings"], project.run(suite(roomy["ceiling_inr"]))[0]) == ([], 0)
    (warning,) = plan(project, suite(3 * roomy["projected_cost"]["total_inr"]))["warnings"]
    assert "would stop the run early" in warning


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_tight_budget_finishes_as_much_at_any_concurrency(project, vendor, concurrency):
    execution = {"budget_inr": 0.3, "concurrency": concurrency, "repetitions": 4}
    code, report = project.run(project.suite(pipeline=HINDI_PROMPT, execution=execution))
    assert (code, report["warnings"]) == (0, [])


def test_an_absurd_usage_figure_is_booked_at_what_was_asked_for(project, vendor):
    usage = {"prompt_tokens": 30, "completion_tokens": 60_000_000}
    vendor.default = turn(llm={"chunks": [{"at_ms": 0, "content": "Yes."}], "usage": usage})
    _, report = project.run(project.suite())
    cost = report["results"][0]["cost"]
    assert (cost["llm_completion_tokens"], cost["estimated"]) == (500, True)
    assert report["spend"]["ledger_inr"] < 0.1


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_clip_that_changes_mid_run_is_not_sent_and_is_taken_up_once_restored(project, vendor, fate):
    last, entry = project.suites / "last.wav", vendor.entry
    last.write_bytes(original := (project.suites / "clip.wav").read_bytes())

    def meddle(connection):
        last.unlink(missing_ok=True) if fate == "deleted" else soundfile.write(last, [0.1] * 99_000, 16_000)
        return entry(connection)

    vendor.entry = meddle
    suite = project.suite([{}, {"audio": "last.wav"}, {}])
    code, report = project.run(suite)
    assert [row["error"] and row["error"]["type"] for row in report["results"]] == [
        None,
        "AudioFileError",
        None,
    ]
    vendor.entry = entry
    last.write_bytes(original)
    assert (code, project.run(suite, "--resume")[0], len(vendor.heard)) == (3, 0, 3)


def test_a_full_disk_after_paid_turns_is_not_exit_2(project, vendor, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Capture, "keep", full)
    done = project.cli("run", project.suite(), "--out", "out")
    assert (done.returncode, "No space left" in done.stderr) == (3, True)


def test_an_outage_pauses_every_worker_for_longer_each_time_but_not_for_ever():
    outage, pauses = runner._Outage(), []
    for _ in range(16):
        before = outage._paused_seconds
        outage.note(Fault(Kind.SERVER, ""), began_at=outage.paused_until)
        pauses.append(round(outage._paused_seconds - before))
        outage.paused_until = 0
    assert pauses == [0, 0, 0, 0, 1, 2, 4, 8, 16, 30, 30, 30, 29, 0, 0, 0]


def test_retry_after_holds_the_next_turn_back_and_retries_nothing(project, vendor, monkeypatch):
    times, entry = [], vendor.entry
    vendor.entry = lambda connection: times.append(runner.time.monotonic()) or entry(connection)
    vendor.default = [turn(llm={"error": {"status_code": 429, "retry_after_seconds": 1}}), turn()]
    _, report = project.run(project.suite([{}, {}], pipeline={"tts": None}, execution={"retries": 2}))
    assert [(row["status"], row["attempts"]) for row in report["results"]] == [("failed", 1), ("passed", 1)]
    assert times[2] - times[1] >= 1


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(processes, "WORKERS_IN_A_PROCESS", 2)
    monkeypatch.setattr(processes, "usable_cores", lambda: 2)


def test_workers_in_two_processes_measure_each_turn_once_under_one_budget(project, vendor, two_processes):
    execution = {"concurrency": 4, "repetitions": 8, "budget_inr": 0.25}
    code, report = project.run(project.suite(pipeline=HINDI_PROMPT, execution=execution))
    assert (code, len(vendor.heard), report["spend"]["unsettled_inr"]) == (0, 8, 0)


def test_empty_credit_in_one_process_stops_the_other(project, vendor, two_processes):
    vendor.default = [NO_CREDIT, turn()]
    code, report = project.run(project.suite(execution={"concurrency": 4, "repetitions": 40}))
    assert (code, len(report["results"])) == (3, 40)
    assert len(vendor.heard) <= 8


def test_the_fingerprint_follows_all_that_is_sent_and_nothing_else(project):
    def fingerprint(case=(), **sections):
        return suite_config(project.suite([dict(case)], **sections)).fingerprints["en-IN"]

    plain = fingerprint()
    assert plain == fingerprint({"reference": "other", "history": []}, pipeline={"overlap": False})
    changed = [
        fingerprint(pipeline={"overlap": True}),
        fingerprint({"history": [{"role": "user", "content": "hi"}]}),
        fingerprint({"end_ms": 280}),
    ]
    soundfile.write(project.suites / "clip.wav", [0.1] * 4800, 16_000)
    assert len({plain, *changed, fingerprint()}) == 5


@pytest.mark.parametrize(
    ("stage", "provider"), [("stt", "sarvam-rest"), ("llm", "sarvam"), ("tts", "sarvam")]
)
def test_a_call_that_never_reached_the_server_costs_nothing(project, vendor, stage, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = {"provider": provider, "base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        code, report = project.run(project.suite(pipeline={stage: settings}))
    heard, answered = 30 / 3600, (30 * 15 + 6 * 60) / 1e6
    paid = {"stt": 0, "llm": heard, "tts": heard + answered}[stage]
    assert (code, report["spend"]["ledger_inr"]) == (3, pytest.approx(paid, abs=1e-6))
    assert "--retry-failed" in str(report["warnings"])


@pytest.mark.parametrize(("status", "is_booked"), [(400, False), (429, False), (503, False), (504, True)])
def test_a_request_that_was_turned_away_costs_nothing(project, vendor, status, is_booked):
    vendor.default = turn(tts={"error": {"status_code": status}})
    code, report = project.run(project.suite())
    paid = 30 / 3600 + (30 * 15 + 6 * 60) / 1e6 + is_booked * 17 * 30 / 1e4
    assert (code, report["spend"]["ledger_inr"]) == (3, pytest.approx(paid, abs=1e-6))


def test_no_later_sentence_is_booked_once_one_has_failed(project, vendor):
    chunks = [{"at_ms": 0, "content": "One! "}, {"at_ms": 1200, "content": "Two!"}]
    vendor.default = turn(llm={"chunks": chunks}, tts={"error": {"status_code": 500}})
    free = {"price": "free"}
    _, report = project.run(project.suite(pipeline={"overlap": True, "stt": free, "llm": free}))
    assert (report["results"][0]["error"]["stage"], report["spend"]["ledger_inr"]) == ("tts", 4 * 30 / 1e4)
