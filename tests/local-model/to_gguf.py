"""Converts SmolLM2's BF16 safetensors to GGUF version 3, with the standard library alone.

llama.cpp's own converter would need PyTorch. Usage: to_gguf.py WEIGHTS_DIR OUT_FILE
"""

import json
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

ALIGNMENT = 32
TENSOR_F32, TENSOR_BF16 = 0, 30
TOKEN_NORMAL, TOKEN_CONTROL = 1, 3
TENSOR_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


class Kind(IntEnum):
    """The type of a metadata value."""

    U32 = 4
    I32 = 5
    F32 = 6
    BOOL = 7
    STRING = 8
    ARRAY = 9


class Tensor(NamedTuple):
    name: str
    shape: list[int]
    kind: int
    data: bytes


def scalar(kind: Kind, value: object) -> bytes:
    if kind == Kind.STRING:
        text = str(value).encode()
        return struct.pack("<Q", len(text)) + text
    return struct.pack({Kind.U32: "<I", Kind.I32: "<i", Kind.F32: "<f", Kind.BOOL: "<?"}[kind], value)


def entry(key: str, kind: Kind, value: object) -> bytes:
    if isinstance(value, list):
        body = struct.pack("<IIQ", Kind.ARRAY, kind, len(value)) + b"".join(scalar(kind, item) for item in value)
    else:
        body = struct.pack("<I", kind) + scalar(kind, value)
    return scalar(Kind.STRING, key) + body


def metadata(config: dict[str, Any], head_size: int, tokenizer: dict[str, Any], template: str) -> list[bytes]:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    token_types = [TOKEN_CONTROL if index in special else TOKEN_NORMAL for index in range(len(tokens))]
    merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    return [
        entry("general.architecture", Kind.STRING, "llama"),
        entry("llama.block_count", Kind.U32, config["num_hidden_layers"]),
        entry("llama.context_length", Kind.U32, config["max_position_embeddings"]),
        entry("llama.embedding_length", Kind.U32, config["hidden_size"]),
        entry("llama.feed_forward_length", Kind.U32, config["intermediate_size"]),
        entry("llama.attention.head_count", Kind.U32, config["num_attention_heads"]),
        entry("llama.attention.head_count_kv", Kind.U32, config["num_key_value_heads"]),
        entry("llama.attention.layer_norm_rms_epsilon", Kind.F32, config["rms_norm_eps"]),
        entry("llama.rope.dimension_count", Kind.U32, head_size),
        entry("llama.rope.freq_base", Kind.F32, config["rope_theta"]),
        entry("llama.vocab_size", Kind.U32, config["vocab_size"]),
        entry("tokenizer.ggml.model", Kind.STRING, "gpt2"),
        entry("tokenizer.ggml.pre", Kind.STRING, "smollm"),
        entry("tokenizer.ggml.tokens", Kind.STRING, tokens),
        entry("tokenizer.ggml.token_type", Kind.I32, token_types),
        entry("tokenizer.ggml.merges", Kind.STRING, merges),
        entry("tokenizer.ggml.bos_token_id", Kind.U32, config["bos_token_id"]),
        entry("tokenizer.ggml.eos_token_id", Kind.U32, config["eos_token_id"]),
        entry("tokenizer.ggml.add_bos_token", Kind.BOOL, False),
        entry("tokenizer.chat_template", Kind.STRING, template),
    ]


def rename(name: str) -> str:
    name = name.removesuffix(".weight")
    layer = re.fullmatch(r"model\.layers\.(\d+)\.(.*)", name)
    return f"blk.{layer[1]}.{TENSOR_NAMES[layer[2]]}" if layer else TENSOR_NAMES[name]


def interleave(data: bytes, rows: int, head_size: int) -> bytes:
    """Transformers keeps the two halves of a head's rotary pairs apart; llama.cpp wants each pair together."""
    width, half = len(data) // rows, head_size // 2
    order = (head + pair + side for head in range(0, rows, head_size) for pair in range(half) for side in (0, half))
    return b"".join(data[row * width : (row + 1) * width] for row in order)


def widen(data: bytes) -> bytes:
    """BF16 is the upper half of an F32."""
    return b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))


def read_tensors(file: Path, head_size: int) -> Iterator[Tensor]:
    with file.open("rb") as source:
        (header_size,) = struct.unpack("<Q", source.read(8))
        header = json.loads(source.read(header_size))
        header.pop("__metadata__", None)
        for original, about in header.items():
            if about["dtype"] != "BF16":
                sys.exit(f"{original} is {about['dtype']}, not BF16")
            start, end = about["data_offsets"]
            source.seek(8 + header_size + start)
            name, shape, data = rename(original), about["shape"], source.read(end - start)
            if name.endswith(("attn_q", "attn_k")):
                data = interleave(data, shape[0], head_size)
            kind, data = (TENSOR_F32, widen(data)) if len(shape) == 1 else (TENSOR_BF16, data)
            yield Tensor(f"{name}.weight", shape, kind, padded(data))


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def write(file: Path, entries: Sequence[bytes], tensors: Sequence[Tensor]) -> None:
    head, offset = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(entries)), *entries], 0
    for name, shape, kind, data in tensors:
        place = struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), kind, offset)
        head += [scalar(Kind.STRING, name), place]
        offset += len(data)
    with file.open("wb") as out:
        out.write(padded(b"".join(head)))
        out.writelines(tensor.data for tensor in tensors)


def main(weights: Path, out: Path) -> None:
    config, tokenizer, chat = (
        json.loads((weights / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tensors = list(read_tensors(weights / "model.safetensors", head_size))
    write(out, metadata(config, head_size, tokenizer, chat["chat_template"]), tensors)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
