"""The persistent Dagster instance that `materialize` and the UI share."""

import os
from pathlib import Path

from voice_eval_pipeline.cluster import settings as cluster
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.store.files import write_atomically
from voice_eval_pipeline.store.workspace import SHIPPED, Workspace, suites_folder


def prepare_home() -> Path:
    """Sets the environment so that Dagster's own processes find the same home, suites and data."""
    if cluster.is_member():
        cluster.join()
    root = Workspace.from_environment().root
    if chosen := os.environ.get("DAGSTER_HOME"):
        home = Path(chosen).expanduser().resolve()
    elif isinstance(root, Path):
        home = root / "dagster"
    else:
        raise InvalidInput("DAGSTER_HOME", "is not set; with a remote data folder, set it to a local folder")
    if cluster.is_member():
        cluster.configure(home)
    elif not (home / "dagster.yaml").exists():
        own = Path("dagster.yaml")
        write_atomically(home / own, (own if own.exists() else SHIPPED / own).read_bytes())
    os.environ.update(DAGSTER_HOME=str(home), VOICE_EVAL_SUITES=str(suites_folder()))
    if isinstance(root, Path):
        os.environ["VOICE_EVAL_DATA"] = str(root)
    return home
