import shutil
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from voice_eval_pipeline_tests.project import CHECKOUT, read_json
from voice_eval_pipeline_tests.vendor import turn

TOY = """Quality("words_heard", "words heard", lambda o: len(o.spoken.transcript.split()), headline=True),"""
LIST = "METRICS: tuple[Metric, ...] = (\n"


@pytest.fixture
def with_toy(project, tmp_path_factory):
    """Runs a command from a copy of the package that has one more declaration, and no other change."""
    home = tmp_path_factory.mktemp("package")
    shutil.copytree(CHECKOUT / "voice_eval_pipeline", home / "voice_eval_pipeline")
    catalog = home / "voice_eval_pipeline/metrics/catalog.py"
    catalog.write_text(catalog.read_text("utf-8").replace(LIST, LIST + TOY), "utf-8")
    program = (
        f"import sys; sys.path.insert(0, {str(home)!r}); from voice_eval_pipeline.cli import main; main()"
    )

    def run(*args):
        process = project.start("-c", program, *args, command=sys.executable)
        return process.communicate()[1], process.returncode

    return run


def test_one_declaration_is_scored_gated_compared_and_shown(project, with_toy):
    cases = [{"reference": "one two"}] * 6
    project.run(suite := project.mock_suite(cases, [turn("one two")] * 6))
    project.cli("baseline", suite, "--promote", "latest")
    limits = {"gates": {"max_words_heard_p95": 4}, "regression": {"max_words_heard_increase": 1}}
    suite = project.mock_suite(cases, [turn("one two three four five")] * 6, **limits)
    shown, code = with_toy("run", suite, "--out", project.out)

    report = read_json(project.out / "report.json")
    assert (code, report["results"][0]["quality"]["words_heard"]) == (1, 5)
    assert "words heard p95: 5.000 is above the limit of 4.000" in shown
    gates = {gate["name"]: gate for gate in read_json(project.out / "comparison.json")["gates"]}
    assert gates["words heard increase"]["status"] == "failed"
    assert "words_heard" in set(pd.read_parquet(project.data / "support/history")["metric"])
    for page in (
        project.out / "report.html",
        project.out / "summary.md",
        project.data / "support/trends/mock/suite.html",
    ):
        assert "Words heard" in page.read_text("utf-8")


def test_records_of_the_first_release_serve_after_their_text_has_expired(project):
    suite = project.mock_suite(
        [{"language": "hi-IN"}, {"language": "ta-IN"}], [turn("please book a cap")] * 2
    )
    project.cli("materialize", suite)
    (path,) = project.data.glob("support/batches/*/case_records/hi-IN.parquet")
    stored = pq.read_table(path)
    rows = stored.drop_columns(["turn", "flags_checked"]).to_pylist()
    del rows[0]["quality"]["intent_accuracy"]
    labels = {key: stored.schema.metadata[key] for key in (b"format_version", b"scoring")}
    pq.write_table(pa.Table.from_pylist(rows, metadata=labels), path)
    shutil.rmtree(project.data / "private")

    assert project.cli("materialize", suite, "--language", "ta-IN").returncode == 0
    hindi = project.latest()["aggregates"]["by_language"]["hi-IN"]
    assert (hindi["quality"]["normalized_wer"]["mean"], hindi["flag_rates"]["reply_silent"]) == (0.25, 0)
