"""Writes a random rank-8 PEFT adapter with no tokenizer, for a Llama-architecture folder. Usage: FOLDER OUT"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RANK = 8


def main():
    folder, out = map(Path, sys.argv[1:])
    config = json.loads((folder / "config.json").read_text())
    random, width, tensors = np.random.default_rng(1), config["hidden_size"], {}
    head_width = width // config["num_attention_heads"]
    # SGLang takes no adapter that has one of these two without the other.
    outputs = {"q_proj": width, "v_proj": config["num_key_value_heads"] * head_width}
    for layer in range(config["num_hidden_layers"]):
        for module, output in outputs.items():
            for half, shape in (("A", (RANK, width)), ("B", (output, RANK))):
                name = f"base_model.model.model.layers.{layer}.self_attn.{module}.lora_{half}.weight"
                tensors[name] = random.normal(0, 0.15, shape).astype("f4")
    out.mkdir(exist_ok=True)
    save_file(tensors, out / "adapter_model.safetensors")
    adapter = {"peft_type": "LORA", "r": RANK, "lora_alpha": 2 * RANK, "bias": "none", "target_modules": [*outputs]}
    (out / "adapter_config.json").write_text(json.dumps(adapter))


if __name__ == "__main__":
    main()
