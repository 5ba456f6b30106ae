"""`init` and `schemas`: files for a new workspace and for editors."""

from pathlib import Path
from typing import Annotated

import typer

# Patterns under the shipped folder.
STARTER_FILES = ("workspace.yaml", "dagster.yaml", "data/.gitignore", "suites/*.yaml", "suites/demo/**/*")


def init(folder: Annotated[Path, typer.Argument(help="Where the workspace goes.")] = Path()) -> None:
    """Start a workspace with the demo suite. Overwrites nothing."""
    from voice_eval_pipeline.cli.terminal import print_json, say
    from voice_eval_pipeline.reports.documents import schema_files
    from voice_eval_pipeline.store.files import write_atomically
    from voice_eval_pipeline.store.workspace import SHIPPED

    shipped = (path for pattern in STARTER_FILES for path in sorted(SHIPPED.glob(pattern)) if path.is_file())
    files = {path.relative_to(SHIPPED).as_posix(): path.read_bytes() for path in shipped}
    files["docs/schemas/suite.schema.json"] = schema_files()["suite.schema.json"]
    if (folder / "data").is_dir() and any((folder / "data").iterdir()):
        # It would hide a user's own files from git. The private folder ignores itself.
        del files["data/.gitignore"]
    kept = [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]
    created = [name for name in files if name not in kept]
    for name in created:
        write_atomically(folder / name, files[name])
    say(
        f"Created {len(created)} files in {folder.resolve()}, and left {len(kept)} that were there.",
        "Next, in that folder: voice-eval materialize suites/demo.yaml",
    )
    print_json({"created": created, "kept": kept})


def schemas(out: Annotated[Path, typer.Option(help="Folder for the schemas.")]) -> None:
    """Write JSON Schemas of the suite, the fixture, the plan and the reports."""
    from voice_eval_pipeline.cli.terminal import print_json
    from voice_eval_pipeline.reports.documents import schema_files
    from voice_eval_pipeline.store.files import write_atomically
    from voice_eval_pipeline.store.outputs import JSON_SCHEMA, require_own_file

    files = schema_files()
    for name in files:
        require_own_file(out / name, "schemas", JSON_SCHEMA)
    for name, content in files.items():
        write_atomically(out / name, content)
    print_json({"schemas": [str(out.absolute() / name) for name in files]})
