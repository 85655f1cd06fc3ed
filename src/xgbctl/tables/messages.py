"""Rows as bytes, to send to another rank."""

import pyarrow as pa


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return bytes(sink.getvalue())


def unpack(message: bytes) -> pa.Table:
    return pa.ipc.open_stream(message).read_all()
