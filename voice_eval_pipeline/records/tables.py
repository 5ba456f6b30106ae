"""Records as Arrow tables, with the schema taken from their fields."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, chain, count, islice
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
from msgspec import UNSET, Struct, inspect

from voice_eval_pipeline.records.result import Record

R = TypeVar("R", bound=Record)

# No table has a column for these, so no table can hold a caller's words.
PRIVATE_FIELDS = frozenset({"text", "detail", "tool_calls"})
ROWS_AT_ONCE = 1000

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
    batches = (pa.RecordBatch.from_struct_array(_column(part, pa.struct(schema))) for part in slices)
    return pa.Table.from_batches(batches, schema)


def _column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Built a field at a time, which is quicker than making a dictionary of each record."""
    if pa.types.is_list(kind) and pa.types.is_struct(kind.value_type):
        offsets = [0, *accumulate(map(len, values))]
        return pa.ListArray.from_arrays(offsets, _column([*chain(*values)], kind.value_type), kind)
    if not isinstance(next(filter(None, values), None), Struct):
        try:
            return pa.array(values, kind)
        except pa.ArrowException:
            # Few columns ever hold UNSET, so it is not looked for first.
            return pa.array([None if value is UNSET else value for value in values], kind)
    records = list(filter(None, values))
    columns = [_column(list(map(attrgetter(field.name), records)), field.type) for field in kind]
    whole = pa.StructArray.from_arrays(columns, fields=list(kind))
    if len(records) == len(values):
        return whole
    places = count()
    return whole.take([next(places) if value else None for value in values])


def from_table(table: pa.Table, kind: type[R]) -> Iterator[R]:
    for batch in table.to_batches(ROWS_AT_ONCE):
        yield from (msgspec.convert(row, kind) for row in batch.to_pylist(maps_as_pydicts="strict"))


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
