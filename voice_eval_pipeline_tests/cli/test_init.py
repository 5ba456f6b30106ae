import json


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_workspace_holds_a_demo_that_plans(project):
    assert project.cli("init", "new/voice evals").returncode == 0
    done = project.cli("plan", "new/voice evals/suites/demo.yaml")
    assert (done.returncode, json.loads(done.stdout)["mode"]) == (0, "simulated")


def test_a_users_files_are_kept_and_only_the_missing_ones_come_back(project):
    project.cli("init", "new")
    folder = project.folder / "new"
    for path in contents(folder):
        path.write_text("mine")
    (folder / "workspace.yaml").unlink()
    before = contents(folder)
    assert json.loads(project.cli("init", "new").stdout)["created"] == ["workspace.yaml"]
    assert before.items() < contents(folder).items()


def test_a_link_is_not_replaced_even_if_it_leads_nowhere(project):
    (project.folder / "dagster.yaml").symlink_to("elsewhere.yaml")
    assert json.loads(project.cli("init").stdout)["kept"] == ["dagster.yaml"]
    assert (project.folder / "dagster.yaml").is_symlink()
    assert not (project.folder / "elsewhere.yaml").exists()


def test_a_data_folder_that_holds_a_users_own_files_is_not_hidden_from_git(project):
    project.data.mkdir()
    (project.data / "prices.csv").write_text("mine")
    assert project.cli("init").returncode == 0
    assert [path.name for path in project.data.iterdir()] == ["prices.csv"]


def test_a_file_in_the_way_is_refused_and_kept(project):
    (project.folder / "new").write_text("mine")
    assert project.cli("init", "new").returncode == 2
    assert (project.folder / "new").read_text() == "mine"
