"""Downloads a Llama-layout model with bfloat16 safetensors, and writes it as a float16 GGUF file.

Usage: convert.py REPOSITORY OUTPUT
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def main(repository: str, output: Path) -> None:
    with TemporaryDirectory(dir=output.parent) as scratch:

        def fetch(name: str) -> bytes:
            path = hf_hub_download(repository, name, local_dir=scratch)
            return Path(path).read_bytes()

        draft = Path(scratch, output.name)
        writer = gguf.GGUFWriter(draft, "llama")
        config = json.loads(fetch("config.json"))
        add_shape(writer, config)
        add_tokenizer(writer, config, json.loads(fetch("tokenizer.json")))
        add_weights(writer, config, fetch("model.safetensors"))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        draft.rename(output)


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    heads = config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)


def add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for special in tokenizer["added_tokens"]:
        types[special["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, config: Json, safetensors: bytes) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in read_tensors(safetensors):
        if "q_proj" in name:
            tensor = interleave(tensor, config["num_attention_heads"])
        elif "k_proj" in name:
            tensor = interleave(tensor, config["num_key_value_heads"])
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            sys.exit(f"{name} is not a tensor of the Llama layout")
        # llama.cpp wants the norms, which are the only vectors, in float32.
        precision = np.float16 if tensor.ndim > 1 else np.float32
        writer.add_tensor(gguf_name, tensor.astype(precision))


def read_tensors(safetensors: bytes) -> Iterator[tuple[str, Tensor]]:
    header_end = 8 + int.from_bytes(safetensors[:8], "little")
    header = json.loads(safetensors[8:header_end])
    header.pop("__metadata__", None)
    data = memoryview(safetensors)[header_end:]
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        # A bfloat16 is the upper half of a float32.
        bits = np.frombuffer(data[start:end], np.uint16).astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def interleave(tensor: Tensor, heads: int) -> Tensor:
    """Transformers keeps each head's rotary pairs in two halves; llama.cpp, side by side."""
    halves = tensor.reshape(heads, 2, -1, tensor.shape[1])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
