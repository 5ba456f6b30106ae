"""What every machine of a cluster reads from its environment. No address has a default."""

import os
from importlib.util import find_spec
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError, how_to_install
from voice_eval_pipeline.store.files import write_atomically

BROKER, DATABASE = "VOICE_EVAL_BROKER_URL", "VOICE_EVAL_LEDGER_URL"
DAGSTER_YAML = Path(__file__).with_name("dagster.yaml")
_MODULES_BY_EXTRA = {
    "cluster": ("dagster_celery", "dagster_postgres", "redis", "s3fs"),
    "cluster-dev": ("dagster_celery", "dagster_postgres", "redis", "s3fs", "moto", "flask"),
}


def is_member() -> bool:
    return bool(os.environ.get(BROKER))


def join() -> None:
    """Checks the addresses, and sets the environment as Dagster's and Celery's processes need it."""
    os.environ[BROKER] = broker_url()
    scheme, _, address = os.environ.get(DATABASE, "").partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg2"):
        raise InvalidInput(
            DATABASE, "must name the cluster's Postgres, as postgresql://USER:PASSWORD@HOST/DB"
        )
    if not os.environ.get("VOICE_EVAL_DATA"):
        raise InvalidInput("VOICE_EVAL_DATA", "must name a folder that all machines share, as s3://BUCKET")
    require_extra("cluster")
    # Celery lets its own variables win over any configuration.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    # Dagster hands the URL to SQLAlchemy, whose default driver is not the one that Dagster installs.
    os.environ[DATABASE] = f"postgresql+psycopg2://{address}"
    os.environ.setdefault("VOICE_EVAL_RUN_PER_LANGUAGE", "1")


def configure(home: Path) -> None:
    """Writes the cluster's dagster.yaml. Refuses a single machine's home, whose runs no worker would see."""
    path = home / DAGSTER_YAML.name
    if not path.exists():
        write_atomically(path, DAGSTER_YAML.read_bytes())
    elif b"CeleryRunLauncher" not in path.read_bytes():
        raise InvalidInput(path, f"is not a cluster's, yet {BROKER} is set; set DAGSTER_HOME to a new folder")


def broker_url() -> str:
    """The checked address of Redis. Without one, Celery would try an AMQP server on this machine."""
    url = os.environ.get(BROKER, "")
    scheme, _, address = url.partition("://")
    if (
        scheme not in ("redis", "rediss")
        or not address.rpartition("@")[2].partition("/")[0].partition(":")[0]
    ):
        raise InvalidInput(BROKER, "must name the cluster's Redis, as redis://:PASSWORD@HOST:6379/0")
    if scheme == "rediss" and "ssl_cert_reqs=" not in url:
        # Without it, Celery's result backend refuses the URL, and its broker trusts any certificate.
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


def require_extra(extra: str) -> None:
    if missing := [module for module in _MODULES_BY_EXTRA[extra] if find_spec(module) is None]:
        raise VoiceEvalError(f"{missing[0]} is not installed; {how_to_install(extra)}")
