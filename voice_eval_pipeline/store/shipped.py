"""The files that come with the package: the demo suite and Dagster's configuration."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds copies, made at build time, of the files at the top of a checkout.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped" / "workspace.yaml").exists() else _PACKAGE.parent
