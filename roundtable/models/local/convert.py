"""Llama-architecture safetensors to GGUF, with matrices quantised to Q8_0."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from roundtable.models.protocol import ModelError, Progress

_Q8 = gguf.GGMLQuantizationType.Q8_0
_F32 = gguf.GGMLQuantizationType.F32
_FLOATS = {"F32": _F32, "F16": gguf.GGMLQuantizationType.F16, "BF16": gguf.GGMLQuantizationType.BF16}
# llama.cpp knows each way of splitting text into words by a name.
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}


def check_convertible(folder: Path) -> None:
    """Refuse a model that cannot be converted. It needs only the JSON files, and not yet the weights."""
    config = _read(folder, "config.json")
    if config.get("model_type") != "llama":
        raise _unsupported(f"its architecture is '{config.get('model_type')}', not 'llama'")
    if config.get("rope_scaling") or _rope(config).get("rope_type", "default") != "default":
        raise _unsupported("it scales its position embeddings")
    _pre_tokenizer(_read(folder, "tokenizer.json"))


def convert(folder: Path, target: Path, progress: Progress) -> None:
    """Write the GGUF file one tensor at a time, so that the model never has to fit in memory."""
    config = _read(folder, "config.json")
    tensors = dict(_tensors(folder, config["num_hidden_layers"]))
    with closing(gguf.GGUFWriter(target, "llama")) as writer:
        _describe_shape(writer, config)
        _describe_vocabulary(writer, folder, config["vocab_size"])
        for name, tensor in tensors.items():
            kind = _stored_as(tensor)
            size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done = 0
        total = sum(tensor.data_range.size for tensor in tensors.values())
        for name, tensor in tensors.items():
            progress("convert", done, total)
            writer.write_tensor_data(gguf.quantize(_weights(name, tensor, config), _stored_as(tensor)))
            done += tensor.data_range.size
        progress("convert", done, total)


def _tensors(folder: Path, layers: int) -> Iterator[tuple[str, LocalTensor]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise _unsupported("it has no safetensors weights")
    for file in files:
        for original, tensor in SafetensorsLocal(file).tensors.items():
            if original.endswith(".inv_freq"):  # llama.cpp computes these itself.
                continue
            name = names.get_name(original, try_suffixes=(".weight", ".bias"))
            if name is None or tensor.dtype not in _FLOATS:
                raise _unsupported(f"its tensor {original} ({tensor.dtype}) is of an unknown kind")
            yield name, tensor


def _stored_as(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    block_size, _ = gguf.GGML_QUANT_SIZES[_Q8]
    return _Q8 if len(tensor.shape) == 2 and tensor.shape[1] % block_size == 0 else _F32


def _weights(name: str, tensor: LocalTensor, config: dict[str, Any]) -> NDArray[np.float32]:
    rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
    weights = gguf.dequantize(rows, _FLOATS[tensor.dtype])
    if ".attn_q." in name or ".attn_k." in name:
        # Transformers rotates a head's two halves against each other; llama.cpp rotates neighbours.
        halves = weights.reshape(-1, 2, _head_size(config) // 2, *tensor.shape[1:])
        return halves.swapaxes(1, 2).reshape(tensor.shape)
    return weights


def _describe_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = _read(folder, "tokenizer.json")
    tokens = [(f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(size)]
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type", "") for step in splitter.get("pretokenizers", [splitter]))
    if tokenizer["model"].get("type", "BPE") != "BPE" or steps not in _PRE_TOKENIZERS:
        raise _unsupported("its tokenizer is not a byte-level BPE like SmolLM's or GPT-2's")
    return _PRE_TOKENIZERS[steps]


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_parameters") or config


def _read(folder: Path, name: str) -> dict[str, Any]:
    if not (folder / name).is_file():
        raise _unsupported(f"it has no {name}")
    return dict(json.loads((folder / name).read_bytes()))


def _unsupported(reason: str) -> ModelError:
    return ModelError(
        f"Roundtable cannot convert it: {reason}. Name a GGUF file instead, as local:owner/name:file.gguf.",
        code="unknown_model",
    )
