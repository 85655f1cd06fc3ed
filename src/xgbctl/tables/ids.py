"""Columns that are copied unchanged from a table to the results, to tell its rows apart."""

import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.errors import XgbctlError
from xgbctl.tables.messages import pack, unpack
from xgbctl.tables.table import Table

# Such a number reads back as the same text. "007" would not.
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"


def id_field(data: Table, name: str, tables: list[pa.Table]) -> pa.Field:
    """A type that holds the column's values from all files unchanged."""
    if not any(name in file.kinds for file in data.files):
        matches = (pc.match_substring_regex(table[name], _PLAIN_INTEGER) for table in tables)
        whole = all(pc.all(match, min_count=0).as_py() for match in matches)
        return pa.field(name, pa.int64() if all(data.peers.allgather(whole)) else pa.string())
    types = {pa.null(), *(table[name].type for table in tables)}
    plain = (type.value_type if pa.types.is_dictionary(type) else type for type in types)
    gathered = data.peers.allgather([pack(pa.schema({name: type}).empty_table()) for type in plain])
    schemas = [unpack(empty).schema for part in gathered for empty in part]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(name)
    except pa.ArrowException as error:
        raise XgbctlError(f"schemas disagree on --id {name!r} in {data.source}: {error}") from None
