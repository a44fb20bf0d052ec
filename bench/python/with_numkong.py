import os
from concurrent.futures import ThreadPoolExecutor

import numkong
import numpy as np
from selection import best
from serve import Server

settings = {}

if os.environ.get("BENCH_AVX2"):
    for level in numkong.get_capabilities().keys() - {"serial", "haswell"}:
        numkong.disable_capability(level)


def configure(threads):
    settings["threads"] = threads
    levels = [name for name, present in numkong.get_capabilities().items() if present]
    return f"numkong {numkong.__version__} ({levels[-1]})"


def search(work, inputs):
    """NumKong has no threads of its own but releases the GIL, so each of ours scores a part of the corpus."""
    (queries, corpus), k, threads = inputs, work["k"], settings["threads"]
    binary = work["scheme"] == "binary"
    pack, score = (
        (numkong.hammings_pack, numkong.hammings_packed) if binary else (numkong.dots_pack, numkong.dots_packed)
    )
    parts, first = [], 0
    for codes in np.array_split(corpus, threads):
        out = np.full((len(queries), len(codes)), 0, np.uint32 if binary else np.int32)
        parts.append((first, pack(codes, dtype="uint1" if binary else "int8"), out))
        first += len(codes)
    pool = ThreadPoolExecutor(threads)

    def search_part(part):
        first, packed, out = part
        score(queries, packed, out=numkong.from_pointer(out.ctypes.data, out.shape, out.dtype.name))
        indices = best(out, k, lowest=binary)
        return first + indices, np.take_along_axis(out, indices, 1)

    def call():
        indices, scores = map(np.hstack, zip(*pool.map(search_part, parts), strict=True))
        return np.take_along_axis(indices, best(scores, k, lowest=binary), 1)

    return call


Server(configure, {"search": search}, np.asarray).serve()
