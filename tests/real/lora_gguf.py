"""Writes a random rank-8 LoRA adapter for a Llama-architecture folder, as GGUF. Usage: lora_gguf.py FOLDER OUT SEED"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

RANK = 8


def main():
    folder, out, seed = sys.argv[1:]
    config = json.loads(Path(folder, "config.json").read_text())
    random, width = np.random.default_rng(int(seed)), config["hidden_size"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 2 * RANK)
    for layer in range(config["num_hidden_layers"]):
        for half, shape in (("a", (RANK, width)), ("b", (width, RANK))):
            writer.add_tensor(f"blk.{layer}.attn_output.weight.lora_{half}", random.normal(0, 0.1, shape).astype("f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
