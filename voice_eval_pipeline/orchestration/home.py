"""The persistent Dagster instance that `materialize` and the UI share."""

import os
import socket
from pathlib import Path

from voice_eval_pipeline.cluster import settings as cluster
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.reports.server import DEFAULT_PORT, URL_VARIABLE, serve_reports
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
    if not os.environ.get(URL_VARIABLE) and (served := home / "reports_url").exists():
        os.environ[URL_VARIABLE] = served.read_text()
    os.environ.update(DAGSTER_HOME=str(home), VOICE_EVAL_SUITES=str(suites_folder()))
    if isinstance(root, Path):
        os.environ["VOICE_EVAL_DATA"] = str(root)
    return home


def prepare_ui(port: int | None, ui_port: int) -> str:
    """Prepares the home and serves the reports. Returns the address that links to them start with."""
    chosen, home = os.environ.get(URL_VARIABLE), prepare_home()
    try:
        listener = socket.create_server(
            ("127.0.0.1", port or (DEFAULT_PORT if ui_port != DEFAULT_PORT else 0))
        )
    except OSError as error:
        if port:
            raise InvalidInput("--reports-port", f"{port} cannot be used: {error.strerror}") from None
        listener = socket.create_server(("127.0.0.1", 0))
    url = os.environ[URL_VARIABLE] = chosen or f"http://127.0.0.1:{listener.getsockname()[1]}"
    # For `materialize`, in another shell.
    write_atomically(home / "reports_url", url.encode())
    serve_reports(Workspace.from_environment().root, listener)
    return url
