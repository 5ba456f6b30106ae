"""Records as Arrow tables, with the schema taken from their fields."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import islice
from typing import TypeVar

import msgspec
import pyarrow as pa
from msgspec import inspect

from voice_eval_pipeline.records.result import Record

R = TypeVar("R", bound=Record)

# No table has a column for these, so no table can hold a caller's words.
PRIVATE_FIELDS = frozenset({"text", "detail", "tool_calls"})
ROWS_AT_ONCE = 500

_SCALARS = {
    inspect.BoolType: pa.bool_(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.DateTimeType: pa.timestamp("us", "UTC"),
}


@cache
def schema_of(kind: type[Record]) -> pa.Schema:
    return pa.schema(_arrow_type(inspect.type_info(kind)))


def to_table(records: Iterable[R], kind: type[R] | pa.Schema) -> pa.Table:
    schema, remaining = kind if isinstance(kind, pa.Schema) else schema_of(kind), iter(records)
    slices = iter(lambda: list(islice(remaining, ROWS_AT_ONCE)), [])
    rows = (msgspec.to_builtins(part, builtin_types=(datetime,)) for part in slices)
    batches = (pa.RecordBatch.from_struct_array(pa.array(part, pa.struct(schema))) for part in rows)
    return pa.Table.from_batches(batches, schema)


def from_table(table: pa.Table, kind: type[R]) -> Iterator[R]:
    for batch in table.to_batches(ROWS_AT_ONCE):
        yield from (msgspec.convert(row, kind) for row in batch.to_pylist())


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    match kind:
        case inspect.Metadata():
            return _arrow_type(kind.type)
        case inspect.UnionType():
            return _arrow_type(next(part for part in kind.types if not isinstance(part, inspect.NoneType)))
        case inspect.ListType():
            return pa.list_(_arrow_type(kind.item_type))
        case inspect.DictType():
            return pa.map_(pa.string(), _arrow_type(kind.value_type))
        case inspect.StructType():
            public = (field for field in kind.fields if field.name not in PRIVATE_FIELDS)
            return pa.struct((field.name, _arrow_type(field.type)) for field in public)
    return _SCALARS[type(kind)]
