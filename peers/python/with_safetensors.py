import json
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
import torch
from huggingface_hub import hf_hub_download, save_torch_state_dict
from safetensors.torch import load_file, save_file
from torch_arrays import to_numpy, to_torch
from wire import packed_width, serve

FLOAT4 = np.dtype(ml_dtypes.float4_e2m1fn)


def tensor_of(array):
    """PyTorch counts float4 in pairs along the last axis, the first of each in the low bits."""
    if array.dtype != FLOAT4:
        return to_torch(array)
    codes = array.view(np.uint8)
    return to_torch(codes[..., 0::2] | codes[..., 1::2] << 4).view(torch.float4_e2m1fn_x2)


def array_of(tensor):
    if tensor.dtype != torch.float4_e2m1fn_x2:
        return to_numpy(tensor)
    pairs = tensor.view(torch.uint8).numpy()
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(*pairs.shape[:-1], -1).view(FLOAT4)


def write(path, arrays, metadata):
    save_file({name: tensor_of(array) for name, array in arrays.items()}, path, metadata)


def write_shards(folder, arrays, shard_bytes):
    save_torch_state_dict(
        {name: tensor_of(array) for name, array in arrays.items()}, folder, max_shard_size=shard_bytes
    )
    return sorted(path.name for path in Path(folder).iterdir())


def write_complex(path):
    save_file({"complex": torch.tensor([1 + 2j, 3 - 4j]), "real": torch.tensor([1.5])}, path)


def write_pickle(path, zipped):
    torch.save({"w": torch.ones(2)}, path, _use_new_zipfile_serialization=zipped)


def read(path):
    with safetensors.safe_open(path, "pt") as file:
        return {"tensors": {name: array_of(file.get_tensor(name)) for name in file.keys()}, "metadata": file.metadata()}


def read_raw(path):
    """Through the library's own parser alone, for the dtypes that PyTorch lacks."""
    entries = safetensors.deserialize(Path(path).read_bytes())
    return {name: [entry["dtype"], entry["shape"], list(entry["data"])] for name, entry in entries}


def widen_quantized(path):
    """By the layout in docs/files.md alone, for the schemes whose values are codes times scales that are kept apart."""
    prefix, values = "demitensor.quantized.", {}
    elements = {"mxfp8": "float8_e4m3fn", "mxfp6": "float6_e2m3fn", "mxfp6_e3m2": "float6_e3m2fn"}
    elements |= {"mxfp8_e5m2": "float8_e5m2", "mxfp4": "float4_e2m1fn", "nvfp4": "float4_e2m1fn"}
    file = read(path)
    for key, text in file["metadata"].items():
        name, fields = key.removeprefix(prefix), json.loads(text)
        if "scales" not in fields or "centre" in fields:
            continue
        dtype, columns = np.dtype(elements.get(fields["dtype"], fields["dtype"])), fields["shape"][-1]
        codes = file["tensors"][name].view(np.uint8)
        if width := packed_width(dtype):
            bits = np.unpackbits(codes, axis=-1, count=width * columns, bitorder="little")
            codes = np.packbits(bits.reshape(*fields["shape"], width), axis=-1, bitorder="little")[..., 0]
        roles = ("scales", "zeroPoints", "outerScales")
        sides = {role: file["tensors"][fields[role]].astype(np.float32) for role in roles if role in fields}
        blocks = np.arange(columns) // fields.get("blockSize", columns)
        scales = (sides["scales"] * sides.get("outerScales", 1))[..., blocks]
        zero_points = sides["zeroPoints"][..., blocks] if "zeroPoints" in sides else 0
        values[name] = (codes.view(dtype).astype(np.float32) - zero_points) * scales
    return values


def download(model):
    return hf_hub_download(model, "model.safetensors")


def load_model(path):
    """A file, or a folder with an index of shards, as transformers reads it."""
    if Path(path).is_file():
        return load_file(path)
    shards = json.loads((Path(path) / "model.safetensors.index.json").read_text())["weight_map"]
    return {name: load_file(Path(path) / shard)[name] for name, shard in shards.items()}


def compare_narrowed(source, narrowed, dtype):
    """Which tensors of `narrowed` are not, bit for bit, what PyTorch makes of those of `source`."""
    before, after = load_model(source), load_model(narrowed)
    wrong = list(before.keys() ^ after.keys())
    for name in before.keys() & after.keys():
        expected = before[name].to(getattr(torch, dtype)) if before[name].is_floating_point() else before[name]
        expected, actual = to_numpy(expected), to_numpy(after[name])
        if (expected.dtype, expected.shape, expected.tobytes()) != (actual.dtype, actual.shape, actual.tobytes()):
            wrong.append(name)
    return {"count": len(after), "wrong": wrong}


def metadata_of(path):
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata()


serve(
    write,
    write_shards,
    write_complex,
    write_pickle,
    read,
    read_raw,
    widen_quantized,
    download,
    compare_narrowed,
    metadata_of,
)
