"""The loop of a peer in a row about rotated codes. Its twin, contenders/codes.ts, describes the task."""

import numpy as np
from serve import Server, answer


def serve_codes(configure, encode, search, row_bytes):
    """`encode(corpus, bits)` gives an index, and `search(index, queries, k)` the rows that it finds."""
    server = Server(configure, {}, np.asarray)

    def prepare(task):
        version = configure(task["threads"])
        corpus, queries = (np.fromfile(task[name], "f4").reshape(-1, task["columns"]) for name in ["corpus", "queries"])
        index = encode(corpus, task["bits"])
        calls = {"search": lambda: search(index, queries, task["k"]), "encode": lambda: encode(corpus, task["bits"])}
        server.call = calls[task["timed"]]
        first = server.timed()
        return {"firstMs": first, "version": version, "found": calls["search"]().tolist(), "rowBytes": row_bytes(index)}

    answer(prepare=prepare, time=server.time)
