"""sqlite-vec, through APSW, since Python's own sqlite3 is often built without extensions. BLOBs travel as hex."""

import json

import apsw
import sqlite_vec
from wire import serve

database = apsw.Connection(":memory:")
database.enable_load_extension(True)
database.load_extension(sqlite_vec.loadable_path())


def encode(function, rows):
    return [database.execute(f"SELECT {function}(?)", [json.dumps(row)]).get.hex() for row in rows]


def search(column_type, function, blobs, queries, k):
    database.execute(f"DROP TABLE IF EXISTS items; CREATE VIRTUAL TABLE items USING vec0(embedding {column_type})")
    insert = f"INSERT INTO items (rowid, embedding) VALUES (?, {function}(?))"
    database.executemany(insert, [(row, bytes.fromhex(blob)) for row, blob in enumerate(blobs)])
    select = f"SELECT rowid, distance FROM items WHERE embedding MATCH {function}(?) AND k = ?"
    return [database.execute(select, [bytes.fromhex(query), k]).fetchall() for query in queries]


serve(encode, search)
