"""The types that the released gguf-py lacks or has wrong. `source` is llama.cpp's, and `prefix` is a build of it."""

import ctypes
import sys
from pathlib import Path

import numpy as np
from wire import serve


def dequantize(packed, name, source):
    sys.path.insert(0, str(Path(source, "gguf-py")))
    import gguf

    with np.errstate(all="ignore"):
        return gguf.dequantize(packed, gguf.GGMLQuantizationType[name])


def call(prefix, name, given, result, count):
    function = getattr(ctypes.CDLL(next(Path(prefix, "lib").glob("libggml-base.*"))), name)
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    function(given.ctypes.data, result.ctypes.data, count)
    return result


def dequantize_q8_k(packed, prefix):
    values = np.empty(packed.size // 292 * 256, np.float32)
    return call(prefix, "dequantize_row_q8_K", packed, values, values.size)


def quantize_q8_1(values, prefix):
    """Nothing in ggml decodes this type."""
    return call(prefix, "quantize_row_q8_1_ref", values, np.empty(values.size // 32 * 36, np.uint8), values.size)


serve(dequantize, dequantize_q8_k, quantize_q8_1)
