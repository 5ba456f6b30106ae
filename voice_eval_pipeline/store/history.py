"""The history table: a folder with one Parquet file a run, which pandas opens as one table."""

import logging
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.outcome import HistoryRow, Outcome
from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.files import Location, children, write_atomically
from voice_eval_pipeline.store.formats import read_record, read_table, write_table


def write_history(batch: Batch, rows: Sequence[HistoryRow]) -> None:
    """A run that is scored again replaces its own rows."""
    write_table(batch.store.history / f"{batch.id}.parquet", to_table(rows, HistoryRow))


def has_history(batch: Batch) -> bool:
    return (batch.store.history / f"{batch.id}.parquet").exists()


def keep_outcome(batch: Batch) -> None:
    """Before a run is pruned, so that trends can still say how it ended."""
    if has_history(batch) and batch.outcome_path.exists():
        write_atomically(_outcome_path(batch.store, batch.id), batch.outcome_path.read_bytes())


def kept_outcome(store: SuiteStore, run_id: str) -> Outcome | None:
    return read_record(_outcome_path(store, run_id), Outcome)


def _outcome_path(store: SuiteStore, run_id: str) -> Location:
    # Readers of Parquet pass over a folder whose name starts with an underscore.
    return store.history / "_outcomes" / f"{run_id}.json"


def read_history(store: SuiteStore, mode: Mode, metrics: Collection[str]) -> list[HistoryRow]:
    """The rows of the suite and its languages, oldest first."""
    wanted = pc.field("metric").isin(pa.array(metrics)) & (pc.field("mode") == mode)
    wanted &= pc.field("cohort_kind") != "tag"
    rows: list[HistoryRow] = []
    for path in (path for path in children(store.history) if path.suffix == ".parquet"):
        try:
            rows += list(from_table(read_table(path).filter(wanted), HistoryRow))
        except (InvalidInput, OSError, pa.ArrowException, ValueError, OverflowError) as error:
            # One old file must not stop every later night's verdict.
            logging.getLogger(__name__).warning("Warning: %s is left out of the trends: %s", path.name, error)
    return sorted(rows, key=lambda row: row.measured_at)
