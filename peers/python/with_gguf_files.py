from pathlib import Path

import gguf
import numpy as np
from gguf import GGUFReader, GGUFValueType, GGUFWriter
from wire import serve


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(path, keys, alignment, tensors_to_a_part):
    """Writes two rows of every type that gguf-py knows, and gives the values of those that it can widen."""
    writer = GGUFWriter(path, "test", split_max_tensors=tensors_to_a_part)
    writer.add_custom_alignment(alignment)
    for key, (types, value) in keys.items():
        writer.add_key_value(key, value, *(GGUFValueType[name] for name in types))
    random, values = np.random.default_rng(0), {}
    for kind, (length, size) in gguf.GGML_QUANT_SIZES.items():
        # This release gives Q8_1 the size that it had before its scales became halves.
        if kind.name == "Q8_1":
            continue
        # Bytes under 64 make finite scales.
        data = random.integers(0, 64, (2, 3 * size), np.uint8)
        writer.add_tensor(kind.name, data, raw_dtype=kind)
        if kind.name in ("F64", "I8", "I16", "I32", "I64"):
            values[kind.name] = data.view(f"<{kind.name[0].lower()}{size}").astype(np.float32)
        elif kind.name not in ("Q8_K", "Q1_0"):
            values[kind.name] = gguf.dequantize(data, kind).reshape(2, 3 * length)
    finish(writer)
    return values


def read(path):
    reader = GGUFReader(path)
    fields = [field for field in reader.fields.values() if not field.name.startswith("GGUF.")]
    return {
        "version": reader.fields["GGUF.version"].contents(),
        "keys": {field.name: [[kind.name for kind in field.types], field.contents()] for field in fields},
        "types": {tensor.name: tensor.tensor_type.name for tensor in reader.tensors},
    }


def widen(path):
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in GGUFReader(path).tensors}


def tensor_names():
    return [name.format(bid=0, xid=0) + ".weight" for name in gguf.TENSOR_NAMES.values()]


def write_llama(path, letters):
    """A float16 Llama of random weights, which is sure enough of its next letter for damage to show."""
    width, hidden, layers, heads = 256, 512, 2, 4
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *letters]
    kinds = gguf.TokenType
    writer = GGUFWriter(Path(path), "llama")
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(10000.0)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(letters)])
    writer.add_add_space_prefix(False)

    random = np.random.default_rng(0)

    def add_matrix(name, rows, columns, gain=1.0):
        weights = random.standard_normal((rows, columns)) * gain / np.sqrt(columns)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float16))

    def add_vector(name, mean):
        writer.add_tensor(name, (mean + 0.1 * random.standard_normal(width)).astype(np.float32))

    add_matrix("token_embd", len(tokens), width, np.sqrt(width))
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            add_vector(f"blk.{layer}.{name}.weight", 1)
        add_vector(f"blk.{layer}.attn_q.bias", 0)
        for name in ("attn_q", "attn_k", "attn_v", "attn_output"):
            add_matrix(f"blk.{layer}.{name}", width, width)
        for name in ("ffn_gate", "ffn_up"):
            add_matrix(f"blk.{layer}.{name}", hidden, width)
        add_matrix(f"blk.{layer}.ffn_down", width, hidden, 2)
    add_vector("output_norm.weight", 1)
    add_matrix("output", len(tokens), width, np.where(np.arange(len(tokens)) < 259, 0.01, 3.5)[:, None])
    finish(writer)


serve(write, read, widen, tensor_names, write_llama)
