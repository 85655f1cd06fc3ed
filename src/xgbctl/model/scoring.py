"""Applying a model to a table in files."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from xgbctl.errors import XgbctlError
from xgbctl.model.model import Model
from xgbctl.tables.batch import Batch
from xgbctl.tables.ids import id_field
from xgbctl.tables.table import Table


def predict_share(model: Model, data: Table, ids: Sequence[str]) -> tuple[pa.Table, Counter[str]]:
    """The `ids` and predictions of this rank's rows, and how many had unseen categories.

    All ranks call this, and get tables with the same schema.
    """
    kinds, ids, fields = model.encoder.kinds_to_read(), list(dict.fromkeys(ids)), model.fields()
    data.require(kinds, "a feature of the model")
    # A category is not checked, since a file may store names such as 1 and 2 as numbers.
    data.require_kinds({name: kind for name, kind in kinds.items() if kind != "category"})
    data.require(ids, "--id")
    for name in {field.name for field in fields}.intersection(ids):
        raise XgbctlError(f"--id {name!r} has the name of a column of the predictions")

    batches = data.read({*kinds, *ids}, data.share())
    tables, unseen = [], Counter[str]()
    # Without ids, a row is known only by its place, so even an empty one must keep it.
    for batch in map(Batch.without_empty_rows, batches) if ids else batches:
        if len(batch):
            predictions = model.predict(batch.typed(kinds))
            tables.append(
                pa.table({name: batch.stored(name) for name in ids} | predictions.columns)
            )
            unseen += predictions.unseen
    schema = pa.schema([*(id_field(data, name, tables) for name in ids), *fields])
    own = pa.concat_tables([schema.empty_table(), *(table.cast(schema) for table in tables)])
    return own, unseen
