"""Runs of one backfill that reach `aggregates` together."""

import dagster as dg
import pytest

from voice_eval_pipeline.orchestration.resources import Request, left_to_another_run
from voice_eval_pipeline.steps.run import new_batch
from voice_eval_pipeline.store.batches import SuiteStore
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.loading import load_suite


class Backfill:
    def __init__(self, instance, batch):
        self.instance, self.batch = instance, batch

    def score(self, language, content=b"turns"):
        write_atomically(self.batch.capture(language).records_path, content)

    def start(self):
        run = self.instance.add_run(dg.DagsterRun("job"))
        self.instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "job"), run.run_id)
        return run

    def reports(self, run):
        request = Request(self.batch.id, False, frozenset({"hi-IN", "ta-IN"}), True)
        return left_to_another_run(self.instance, run, request, self.batch) is None


@pytest.fixture
def backfill(project):
    store = SuiteStore(Workspace.from_environment(), "support")
    with dg.DagsterInstance.ephemeral() as instance:
        made = Backfill(
            instance,
            new_batch(load_suite(project.suite()), store, "batch", "manual", languages=["hi-IN", "ta-IN"]),
        )
        made.score("hi-IN")
        yield made


def test_none_reports_until_the_last_language_is_scored_and_then_only_the_first_to_ask(backfill):
    hindi, tamil = backfill.start(), backfill.start()
    assert not backfill.reports(hindi)
    backfill.score("ta-IN")
    assert [backfill.reports(run) for run in (tamil, hindi)] == [True, False]


def test_a_run_that_dies_while_reporting_is_replaced_by_its_reexecution_alone(backfill):
    backfill.score("ta-IN")
    hindi, tamil = backfill.start(), backfill.start()
    assert backfill.reports(tamil)
    backfill.instance.report_run_failed(tamil)
    assert [backfill.reports(run) for run in (hindi, backfill.start(), backfill.start())] == [
        False,
        True,
        False,
    ]


def test_turns_that_were_measured_after_the_claim_get_a_new_report(backfill):
    backfill.score("ta-IN")
    hindi, tamil = backfill.start(), backfill.start()
    assert backfill.reports(hindi)
    backfill.score("ta-IN", b"more turns")
    assert backfill.reports(tamil)
