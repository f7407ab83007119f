"""Writes a BERT cross-encoder's Hugging Face folder as a GGUF file. Usage: reranker_gguf.py FOLDER OUT"""

import json
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file


def write_config(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)


def write_tokenizer(writer, vocabulary):
    def spelled(token):
        # llama.cpp marks the start of a word, where WordPiece marks its continuation.
        if token.startswith("[") and token.endswith("]"):
            return token
        return token[2:] if token.startswith("##") else f"\u2581{token}"

    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelled(token) for token in sorted(vocabulary, key=vocabulary.get)])
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_eos_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])
    writer.add_pad_token_id(vocabulary["[PAD]"])


def main():
    folder, out = map(Path, sys.argv[1:])
    config, tokenizer = (json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer"))
    writer = gguf.GGUFWriter(out, "bert")
    write_config(writer, config)
    write_tokenizer(writer, tokenizer["model"]["vocab"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    head = {"bert.pooler.dense": "cls", "classifier": "cls.output"}
    for name, tensor in load_file(folder / "model.safetensors").items():
        part, kind = name.rsplit(".", 1)
        if kind != "position_ids":
            writer.add_tensor(f"{head.get(part) or names.get_name(part.removeprefix('bert.'))}.{kind}", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
