"""Small checkpoints as other tools pack them, each beside the weights that the tool itself gets back.

`python packed_checkpoints.py FOLDER TOOL...` wrote test/io/fixtures/packed. gptq and awq need auto-gptq 0.7.1 and
autoawq 0.2.7.post3 on the path, without their dependencies, which conflict with ours.
"""

import importlib.util
import json
import sys
import types
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file


def write(folder, config, layers, expected):
    Path(folder).mkdir(parents=True)
    tensors = {f"{name}.{leaf}": part for name, parts in layers.items() for leaf, part in parts.items()}
    for file, each in [("model", tensors), ("expected", expected)]:
        save_file({name: x.detach().contiguous().clone() for name, x in each.items()}, f"{folder}/{file}.safetensors")
    Path(folder, "config.json").write_text(json.dumps(config) + "\n")


def compressed_tensors(folder):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme, preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    def preset(name):
        return preset_name_to_scheme(name, ["Linear"]).weights

    cases = {
        "int4": ("pack", 64, QuantizationArgs(num_bits=4, group_size=16)),
        "int4_zeros": ("pack", 64, QuantizationArgs(num_bits=4, group_size=32, symmetric=False)),
        "int4_row": ("pack", 13, QuantizationArgs(num_bits=4, strategy="channel", symmetric=False)),
        "int3": ("pack", 64, QuantizationArgs(num_bits=3, group_size=32, symmetric=False)),
        "int6": ("pack", 32, QuantizationArgs(num_bits=6, strategy="channel")),
        "int8": ("pack", 32, QuantizationArgs(num_bits=8, group_size=16, symmetric=False)),
        "plain_int8": ("int", 32, QuantizationArgs(num_bits=8, strategy="channel", symmetric=False)),
        "fp8": ("float", 32, QuantizationArgs(num_bits=8, type="float", strategy="channel")),
        "nvfp4": ("nvfp4-pack", 32, preset("NVFP4A16")),
        "mxfp4": ("mxfp4-pack", 64, preset("MXFP4A16")),
    }
    groups, layers, expected = {}, {}, {}
    for name, (kind, columns, weights) in cases.items():
        scheme = QuantizationScheme(targets=[name], weights=weights, format=f"{kind}-quantized")
        x = torch.randn(9, columns)
        blocks = x.reshape(9, -1, weights.group_size or columns)
        outer = generate_gparam(x.min(), x.max()) if name == "nvfp4" else None
        scale, zero_point = calculate_qparams(blocks.amin(-1), blocks.amax(-1), weights, outer)
        state = {"weight": x, "weight_scale": scale, "weight_zero_point": zero_point}
        compressor = BaseCompressor.get_value_from_registry(scheme.format)
        layers[name] = compressor.compress(state | ({} if outer is None else {"weight_global_scale": outer}), scheme)
        expected[f"{name}.weight"] = compressor.decompress(layers[name], scheme)["weight"]
        groups[name] = scheme.model_dump(mode="json")

    # This release writes no g_idx. Older ones grouped the columns in another order than they stored them in.
    order, ordered = torch.randperm(64), layers["int4_zeros"]
    codes = unpack_from_int32(ordered["weight_packed"], 4, ordered["weight_shape"])
    layers["reordered"] = ordered | {
        "weight_packed": pack_to_int32(codes[:, order], 4),
        "weight_g_idx": (order // 32).int(),
    }
    expected["reordered.weight"] = expected["int4_zeros.weight"][:, order]
    config = {"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": groups}
    write(folder, {"quantization_config": config}, layers, expected)


def bitsandbytes(folder):
    # With this package it would look on the hub for a kernel, which is not needed.
    sys.modules["kernels"] = None
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    layers, expected = {}, {}
    for name, shape, options in [
        ("nf4", (5, 27), {"quant_type": "nf4"}),
        ("fp4", (4, 48), {"quant_type": "fp4", "quant_storage": torch.bfloat16}),
        ("nested", (65, 128), {"quant_type": "nf4", "compress_statistics": True, "blocksize": 32}),
        ("h.0.attn.c_proj", (8, 16), {"quant_type": "nf4"}),
    ]:
        codes, state = quantize_4bit(torch.randn(shape), **options)
        layers[name] = {"weight": codes} | {f"weight.{key}": part for key, part in state.as_dict(packed=True).items()}
        values = dequantize_4bit(codes, state)
        # transformers transposes a Conv1D's weight before it hands it over.
        expected[f"{name}.weight"] = values.T if "c_proj" in name else values
    write(folder, {"model_type": "gpt2", "quantization_config": {"quant_method": "bitsandbytes"}}, layers, expected)


def mlx(folder):
    import mlx.core as mx

    usual = {"group_size": 64, "bits": 4}
    cases = {f"bits{bits}": {"group_size": 32, "bits": bits} for bits in [2, 3, 5, 6, 8]}
    for mode, size, bits in [("mxfp4", 32, 4), ("mxfp8", 32, 8), ("nvfp4", 16, 4)]:
        cases[mode] = {"group_size": size, "bits": bits, "mode": mode}
    layers, expected = {}, {}
    for name, settings in (cases | {"usual": usual, "experts": usual}).items():
        x = torch.randn((2, 3, 128) if name == "experts" else (3, 64))
        parts = mx.quantize(mx.array(x.numpy()), **settings)
        layers[name] = {
            leaf: torch.from_numpy(np.array(part))
            for leaf, part in zip(["weight", "scales", "biases"], parts, strict=False)
        }
        expected[f"{name}.weight"] = torch.from_numpy(np.array(mx.dequantize(*parts, **settings, dtype=mx.float32)))
    write(folder, {"quantization": usual | cases}, layers, expected)


def gpt_oss(folder):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    layers, expected = {"experts": {}}, {}
    for leaf, shape in [("gate_up_proj", (2, 6, 2)), ("down_proj", (2, 3, 1))]:
        blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
        scales = torch.randint(120, 130, shape, dtype=torch.uint8)
        layers["experts"] |= {f"{leaf}_blocks": blocks, f"{leaf}_scales": scales}
        expected[f"experts.{leaf}"] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    layers["mlp2_weight"] = {"blocks": blocks, "scales": scales}
    expected["mlp2_weight"] = expected["experts.down_proj"].transpose(1, 2)
    write(folder, {"quantization_config": {"quant_method": "mxfp4"}}, layers, expected)


def alone(package, module):
    """One module of a package whose own start would import what is not installed."""
    root = (
        Path(importlib.util.find_spec(package).origin).parent
        if package not in sys.modules
        else Path(sys.modules[package].__path__[0])
    )
    steps = module.split(".")
    for depth in range(len(steps)):
        stand_in = types.ModuleType(".".join([package, *steps[:depth]]))
        stand_in.__path__ = [str(root.joinpath(*steps[:depth]))]
        sys.modules.setdefault(stand_in.__name__, stand_in)
    return importlib.import_module(f"{package}.{module}")


def on_grid(bits, groups):
    """A layer whose weights are all on the grid of its scales and zero points."""
    scales = torch.rand(32, 2).add(0.5).half().float()
    zeros = torch.randint(1, 2**bits - 1, (32, 2)).float()
    linear = torch.nn.Linear(len(groups), 32, bias=False)
    linear.weight.data = (torch.randint(2**bits, (32, len(groups))) - zeros[:, groups]) * scales[:, groups]
    return linear, scales, zeros


def gptq(folder, version=1):
    import transformers.pytorch_utils  # noqa: F401

    kind = alone("auto_gptq", "nn_modules.qlinear.qlinear_cuda").QuantLinear
    layers, expected = {}, {}
    for bits, is_reordered in (
        [(2, False), (3, False), (4, False), (8, False), (3, True), (4, True)] if version == 1 else [(4, False)]
    ):
        groups = (torch.randperm(32) if is_reordered else torch.arange(32)) // 16
        linear, scales, zeros = on_grid(bits, groups)
        packed, shifted = [kind(bits, 16, 32, 32, False, weight_dtype=torch.float32) for _ in range(2)]
        packed.pack(linear, scales, zeros.clone(), groups.int())
        name = f"bits{bits}{'_reordered' if is_reordered else ''}"
        layers[name] = packed.state_dict() | {"scales": packed.scales.half()}
        expected[f"{name}.weight"] = packed(torch.eye(32)).T
        assert torch.equal(expected[f"{name}.weight"], linear.weight)
        if version == 2:
            # It stores the zero points themselves, where version 1 takes one off.
            shifted.pack(linear, scales, zeros + 1, groups.int())
            layers[name]["qzeros"] = shifted.qzeros
    dynamic = {f"+:bits{bits}.*": {"bits": bits} for bits in [2, 3, 8]}
    own = {"dynamic": dynamic, "desc_act": True} if version == 1 else {"checkpoint_format": "gptq_v2"}
    write(
        folder, {"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 16} | own}, layers, expected
    )


def gptq_v2(folder):
    gptq(folder, 2)


def awq(folder):
    unpacking = alone("awq", "utils.packing_utils")
    linear, scales, zeros = on_grid(4, torch.arange(64) // 32)
    packed = alone("awq", "modules.linear.gemm").WQLinear_GEMM.from_linear(
        linear, 4, 32, scales=scales.T, zeros=zeros.T
    )
    values = unpacking.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, 32).T
    assert torch.equal(values, linear.weight)
    config = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm", "zero_point": True}
    write(folder, {"quantization_config": config}, {"layer": packed.state_dict()}, {"layer.weight": values})


def save_packed(folder, tools, seed):
    torch.manual_seed(seed)
    for tool in tools:
        globals()[tool](f"{folder}/{tool}")


if __name__ == "__main__":
    save_packed(sys.argv[1], sys.argv[2:], 1)
