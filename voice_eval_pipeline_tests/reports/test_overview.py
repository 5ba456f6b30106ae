import re
from datetime import UTC, datetime, timedelta

from voice_eval_pipeline.reports.pages.overview import render_overview
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline_tests.reports.samples import words
from voice_eval_pipeline_tests.vendor import turn


def overview(project, days=0):
    return render_overview(Workspace(project.data), datetime.now(UTC) + timedelta(days=days))


def test_a_suite_has_its_last_verdict_its_age_and_its_trend(project):
    for entry in (turn(), turn("something else")):
        project.run(project.mock_suite([{}], [entry]))
    page = overview(project, days=3)
    shown = words(page)
    assert "support, mock: not any vendor" in shown and "failed 3 days ago Normalized WER mean: " in shown
    assert "✓✕ Trends by language" in shown and "Indic WER mean 1.000" in shown
    assert "something else" not in page and "<script" not in page
    links = set(re.findall(r'href="(.*?)"', page))
    assert len(links) == 3 and all((project.data / link).is_file() for link in links)


def test_a_run_without_a_readable_verdict_is_not_taken_for_the_one_before(project):
    project.run(suite := project.mock_suite([{}], [turn()]))
    newest = project.run(suite)[1]["provenance"]["batch"]
    (project.data / f"support/batches/{newest}/outcome.json").write_text("{")
    (project.data / f"support/history/{newest}.parquet").write_text("")
    shown = words(overview(project))
    assert "has no verdict" in shown and "✓?" in shown


def test_a_data_folder_that_does_not_exist_yet_has_an_overview(project):
    assert "No suite has been run yet" in overview(project)
