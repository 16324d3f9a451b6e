"""Fetch a small Llama-style model and write it as one GGUF file. Runs in a scratch environment, without torch.

Usage: convert.py REPOSITORY OUTPUT
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import ml_dtypes
import numpy
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import deserialize

EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
SPLITTERS = {"llama": "smollm", "smollm3": "smaug-bpe", "granite": "refact"}
"""llama.cpp's name for how each architecture's published models split text into words."""


def describe(writer, config):
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for add, value in (
        (writer.add_file_type, gguf.LlamaFileType.MOSTLY_Q8_0),
        (writer.add_context_length, config["max_position_embeddings"]),
        (writer.add_block_count, config["num_hidden_layers"]),
        (writer.add_embedding_length, config["hidden_size"]),
        (writer.add_feed_forward_length, config["intermediate_size"]),
        (writer.add_head_count, config["num_attention_heads"]),
        (writer.add_head_count_kv, config["num_key_value_heads"]),
        (writer.add_layer_norm_rms_eps, config["rms_norm_eps"]),
        (writer.add_rope_dimension_count, head_size),
        (writer.add_rope_freq_base, config["rope_theta"]),
    ):
        add(value)
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    return head_size


def add_vocabulary(writer, folder, splitter):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    by_id |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def interleaved(weights, head_size):
    """The source rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    within = numpy.arange(head_size).reshape(2, -1).T.ravel()
    return weights[(numpy.arange(0, len(weights), head_size)[:, None] + within).ravel()]


def tensors(repository, folder):
    try:
        index = Path(hf_hub_download(repository, "model.safetensors.index.json", local_dir=folder))
        parts = set(json.loads(index.read_bytes())["weight_map"].values())
    except EntryNotFoundError:
        parts = {"model.safetensors"}
    for part in sorted(parts):
        yield from sorted(deserialize(Path(hf_hub_download(repository, part, local_dir=folder)).read_bytes()))


def main(repository, output):
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as scratch:
        folder = Path(scratch)
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
            hf_hub_download(repository, name, local_dir=folder)
        config = json.loads((folder / "config.json").read_bytes())
        writer = gguf.GGUFWriter(folder / "model.gguf", config["model_type"])
        head_size = describe(writer, config)
        add_vocabulary(writer, folder, SPLITTERS[config["model_type"]])
        names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        for source, tensor in tensors(repository, folder):
            weights = numpy.frombuffer(tensor["data"], ml_dtypes.bfloat16).astype("float32").reshape(tensor["shape"])
            name = names.get_name(source, try_suffixes=[".weight"])
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                weights = interleaved(weights, head_size)
            if weights.ndim == 2:
                writer.add_tensor(name, gguf.quantize(weights, EIGHT_BIT), raw_dtype=EIGHT_BIT)
            else:
                writer.add_tensor(name, weights)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        (folder / "model.gguf").rename(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
