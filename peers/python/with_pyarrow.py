"""Parquet and Arrow through pyarrow."""

import datetime as dt
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
from wire import serve


def write(path, table, kind, options):
    if kind == "parquet":
        pq.write_table(table, path, **options)
    elif kind == "arrow":
        feather.write_feather(table, path, **options)
    else:
        with pa.ipc.new_stream(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as stream:
            stream.write_table(table, max_chunksize=100)


def read(path, kind):
    if kind == "parquet":
        table = pq.read_table(path, page_checksum_verification=True)
    else:
        table = (pa.ipc.open_file if kind == "arrow" else pa.ipc.open_stream)(path).read_all()
    table.validate(full=True)
    return table


def write_vectors(path, kind, options, matrix, lists):
    items, (rows, width) = pa.array(matrix.reshape(-1)), matrix.shape
    column = {
        "list": lambda: pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, items),
        "large": lambda: pa.LargeListArray.from_arrays(np.arange(rows + 1) * width, items),
        "fixed": lambda: pa.FixedSizeListArray.from_arrays(items, width),
    }[lists]()
    pairs = [{"row": row, "words": ["w"] * (row % 4)} for row in range(rows)]
    write(path, pa.table({"id": [f"d{row}" for row in range(rows)], "v": column, "pair": pairs}), kind, options)


def read_vectors(path, kind, width):
    table = read(path, kind)
    items = table["embedding"].combine_chunks().flatten().to_numpy()
    return {"vectors": items.reshape(len(table), width), "others": table.drop_columns("embedding").to_pydict()}


def typed():
    moment = dt.datetime(1960, 5, 6, 7, 8, 9, 123456)
    columns = {
        "id": pa.array([2**64 - 1, 0, 5], pa.uint64()),
        "embedding": pa.array([[1], [2], [3]], pa.list_(pa.float32())),
        "text": ["\ufeffa", "", None],
        "flag": [True, None, False],
        "bytes": [b"\xff", None, b""],
        "day": [dt.date(1900, 1, 1), None, dt.date(2100, 1, 1)],
        "naive": [moment, None, moment],
        "instant": pa.array([-1, 2**62, None], pa.timestamp("ns", "UTC")),
        "millis": pa.array([1, None, -1], pa.timestamp("ms")),
        "zoned": pa.array([1, None, -1], pa.timestamp("us", "Asia/Tokyo")),
        "opens": pa.array([0, None, 86_399_999], pa.time32("ms")),
        "shuts": pa.array([[1, None], None, []], pa.list_(pa.time64("us"))),
        "exact": pa.array([1, None, 86_399_999_999_999], pa.time64("ns")),
        "took": pa.array([-(2**63) + 1, None, 2**63 - 1], pa.duration("ns")),
        "laps": pa.array([[{"took": 90}, None], None, []], pa.list_(pa.struct([("took", pa.duration("s"))]))),
        "half": pa.array(np.array([0.1, 65504, -0.0], np.float16)),
        "single": pa.array([0.1, None, float("inf")], pa.float32()),
        "nested": [[[1, None], [], None], None, []],
        "people": [[{"name": "a", "born": dt.date(2000, 1, 1)}, None], None, [{"name": None, "born": None}]],
        "record": [{"inner": {"tags": ["a"]}, "n": 1}, {"inner": None, "n": None}, None],
        "json": pa.array(['{"a":12345678901234567890}', None, '"b"'], pa.json_()),
    }
    for dtype in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]:
        columns[dtype] = pa.array([np.iinfo(dtype).min, np.iinfo(dtype).max, None], dtype)
    return pa.table(columns, metadata={"model": "tiny"})


def write_typed(path, kind):
    write(path, typed(), kind, {})


def unlike_typed(path, kind):
    """The columns whose type or values have changed."""
    found, wanted = read(path, kind), typed()
    assert found.column_names == wanted.column_names and found.schema.metadata == wanted.schema.metadata
    return [name for name in wanted.column_names if name != "embedding" and not found[name].equals(wanted[name])]


def write_unusual(path, kind):
    """Layouts that Polars, Spark and streams with changing dictionaries have."""
    batches = [
        pa.record_batch(
            {
                "id": pa.array([name], pa.large_string()),
                "embedding": pa.array([[1.5]], pa.large_list(pa.float64())),
                "label": pa.array([name]).dictionary_encode(),
                "view": pa.array([name * 20], pa.string_view()),
                "at": pa.array([86_400], pa.timestamp("s")),
                **({"key": pa.array([uuid.UUID(int=1).bytes], pa.uuid())} if kind == "parquet" else {}),
            }
        )
        for name in "ab"
    ]
    options = {"use_deprecated_int96_timestamps": True} if kind == "parquet" else {}
    write(path, pa.Table.from_batches(batches), kind, options)


serve(write_vectors, read_vectors, write_typed, unlike_typed, write_unusual)
