import ctypes
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from wire import serve


def type_of(scheme):
    return gguf.GGMLQuantizationType[scheme.removesuffix("_ggml").upper()]


def quantize(values, scheme):
    return gguf.quantize(values, type_of(scheme))


def dequantize(packed, scheme):
    return gguf.dequantize(packed, type_of(scheme))


def quantize_in_c(values, scheme, prefix, importance=None):
    """What llama-quantize writes. gguf-py cannot write the k-quants."""
    chunk = ctypes.CDLL(next(Path(prefix, "lib").glob("libggml-base.*"))).ggml_quantize_chunk
    chunk.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    packed = np.empty(gguf.quant_shape_to_byte_shape(values.shape, type_of(scheme)), np.uint8)
    weights = None if importance is None else importance.ctypes.data
    chunk(type_of(scheme), values.ctypes.data, packed.ctypes.data, 0, *values.shape, weights)
    return packed


def trained_weights(model, name, count):
    with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as file:
        return file.get_tensor(name).reshape(-1)[-count:]


serve(quantize, dequantize, quantize_in_c, trained_weights)
