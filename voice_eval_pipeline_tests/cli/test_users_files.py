"""No command replaces what it did not write, and no run's files pass for another's."""

import random
import shutil

import pytest

from voice_eval_pipeline.store.outputs import MANIFEST
from voice_eval_pipeline_tests.vendor import SAID, turn


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["summary.md", "report.json", "report.html", "junit.xml", "llm-wer.jsonl"])
def test_a_run_is_refused_before_it_pays_rather_than_replace_a_users_file(project, vendor, name):
    (project.folder / name).write_text("# Mine")
    done = project.cli("run", project.suite(), "--out", ".")
    assert (done.returncode, name in done.stderr, vendor.calls) == (2, True, [])
    assert contents(project.folder) == {name: b"# Mine"}


def test_each_command_replaces_its_own_files_and_no_other_commands(project):
    suite = project.mock_suite([{}], [turn()])
    project.run(suite, out=project.folder / "first")
    (project.folder / "table.csv").write_text("ground_truth,asr_output\na cab,a cap\n")
    commands = [("run", suite), ("compare", "first", "first"), ("score", "table.csv")]
    for owner in commands:
        assert [project.cli(*owner, "--out", owner[0]).returncode for _ in range(2)] == [0, 0]
        before = contents(project.folder / owner[0])
        for other in (command for command in commands if command != owner):
            assert project.cli(*other, "--out", owner[0]).returncode == 2
        assert contents(project.folder / owner[0]) == before
    targets = ["run/report.json", "fixture.json", "fixture.json"]
    assert [project.cli("record", suite, "--out", path).returncode for path in targets] == [2, 0, 0]


def test_a_file_that_was_edited_after_the_run_is_the_users(project):
    project.run(suite := project.mock_suite([{}], [turn()]))
    with (project.out / "summary.md").open("a") as summary:
        summary.write("My notes.")
    done = project.cli("run", suite, "--out", "out")
    assert (done.returncode, "summary.md" in done.stderr) == (2, True)
    assert (project.out / "summary.md").read_text().endswith("My notes.")


def test_a_folder_without_a_manifest_is_used_again(project):
    project.run(suite := project.mock_suite([{}], [turn()]), "--retain-audio")
    (project.out / MANIFEST).unlink()
    assert project.run(suite)[0] == 0
    assert not list((project.out / "audio").iterdir())


@pytest.mark.parametrize("line", ['{"name": "../mine.txt", "command": "run", "sha256": null}', "\0{"])
def test_a_damaged_manifest_removes_nothing_outside_its_folder(project, line):
    project.run(suite := project.mock_suite([{}], [turn()]))
    (project.folder / "mine.txt").write_text("mine")
    with (project.out / MANIFEST).open("a") as manifest:
        manifest.write(f"{line}\n")
    assert (project.run(suite)[0], (project.folder / "mine.txt").exists()) == (0, True)


def test_record_replaces_neither_a_written_fixture_nor_an_edited_recording(project):
    project.run(suite := project.mock_suite([{}], [turn()]))
    assert project.cli("record", suite, "--out", "suites/recorded.json").returncode == 0
    recorded = project.suites / "recorded.json"
    recorded.write_text(recorded.read_text().replace("c0", "c1"))
    before = contents(project.suites)
    for name in ("events.json", "recorded.json"):
        assert project.cli("record", suite, "--out", project.suites / name).returncode == 2
    assert contents(project.suites) == before


def test_retained_audio_is_refused_before_it_is_paid_for_if_a_users_clip_has_its_name(project, vendor):
    replayed = project.mock_suite([{}], [turn()])
    (row,) = project.run(replayed, "--retain-audio", out=project.folder / "first")[1]["results"]
    (mine := project.out / row["retained_audio"]).parent.mkdir(parents=True)
    mine.write_bytes(b"mine")
    done = project.cli("run", project.suite(), "--out", "out", "--retain-audio")
    assert (done.returncode, mine.name in done.stderr, vendor.calls) == (2, True, [])
    assert (project.run(project.mock_suite([{}], [turn()]))[0], mine.read_bytes()) == (0, b"mine")


@pytest.mark.parametrize("edit", [{"execution": {"budget_inr": 0}}, {"gatez": {}}])
def test_a_refused_run_leaves_nothing_of_the_run_before_which_can_still_be_promoted(project, edit):
    project.run(project.mock_suite([{}], [turn()]), "--include-transcripts", "--retain-audio")
    (project.out / "notes.md").write_text("mine")
    assert project.cli("run", project.mock_suite([{}], [turn()], **edit), "--out", "out").returncode == 2
    assert [path.name for path in project.out.rglob("*") if path.is_file()] == ["notes.md"]
    assert project.cli("baseline", project.mock_suite([{}], [turn()]), "--promote", "latest").returncode == 0
    assert not any(SAID in path.read_text() for path in (project.data / "support").rglob("*.json"))


def test_nothing_of_the_run_before_is_left_once_a_run_begins_to_pay(project, vendor):
    """So a run that is killed cannot be mistaken for the one before."""
    project.run(project.mock_suite([{}], [turn()]))
    answer, seen = vendor.entry, []
    vendor.entry = lambda request: seen.append(contents(project.out)) or answer(request)
    assert project.run(project.suite())[0] == 0
    assert seen == [{}] * 3


def test_suites_with_one_file_name_keep_their_own_baselines_and_text_even_when_both_move(project):
    def team(name, **sections):
        suite = project.mock_suite([{}], [turn()], **sections)
        return shutil.copytree(project.suites, project.folder / "teams" / name) / suite.name

    def is_compared(suite):
        assert project.run(suite)[0] == 0
        return (project.out / "comparison.json").exists()

    first, second = team("a"), team("b", retention={"private_days": 0})
    project.run(first)
    project.cli("baseline", first, "--promote", "latest")
    assert not is_compared(second) and "has no baseline yet" in (project.out / "summary.md").read_text()
    assert project.cli("materialize", second).returncode == project.cli("prune", second).returncode == 0
    assert [path.parts[-4] for path in project.data.rglob("spoken.json")] == ["support"]
    moved = (project.folder / "teams").rename(project.folder / "moved")
    assert [is_compared(moved / name / "support.yaml") for name in "ba"] == [False, True]


@pytest.mark.parametrize("how", ["moved", "copied with its data", "checked out twice", "edited on a branch"])
def test_a_suite_in_a_new_place_keeps_its_baseline(project, monkeypatch, how):
    suite = project.mock_suite([{}], [turn()])
    project.run(suite)
    project.cli("baseline", suite, "--promote", "latest")
    suite = shutil.copytree(project.suites, project.folder / "new/suites") / suite.name
    if how != "checked out twice":
        suite.write_text(suite.read_text().replace("10000", "9000"))
    if how == "edited on a branch":
        for checkout in (project.folder, project.folder / "new"):
            (checkout / ".git").mkdir()
    if how == "moved":
        shutil.rmtree(project.suites)
    if how == "copied with its data":
        monkeypatch.setenv("VOICE_EVAL_DATA", str(shutil.copytree(project.data, project.folder / "new/data")))
    assert project.run(suite)[0] == 0
    assert (project.out / "comparison.json").exists()


def test_a_run_is_resumed_after_its_suite_and_its_folder_have_moved(project, vendor):
    project.run(project.suite())
    suites, out = (path.rename(f"{path}-moved") for path in (project.suites, project.out))
    assert (project.run(suites / "support.yaml", "--resume", out=out)[0], len(vendor.heard)) == (0, 1)


def test_damage_anywhere_in_an_old_runs_files_stops_no_later_run(project):
    suite = project.mock_suite([{"speech_end_ms": None}], [turn()])
    project.run(suite)
    (table,) = (project.data / "support/history").iterdir()
    whole, chance = table.read_bytes(), random.Random(1)
    for start in range(4, len(whole), len(whole) // 60):
        damaged = whole[:start] + chance.randbytes(9) + whole[start + 9 :]
        table.with_stem(f"old-{start}").write_bytes(damaged)
    for path in (*project.data.rglob("batch.json"), *(project.data / "cache").rglob("*.json")):
        path.write_bytes(b"\xff{")
    assert project.run(suite)[0] == 0
