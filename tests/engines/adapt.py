"""Makes an installed vLLM or SGLang run on a CPU with AVX2 alone. Their servers, schedulers and metrics stay as they are.

Usage, with the engine's own Python: `vllm UNPACKED_SOURCE`, or `sglang`.
"""

import re
import shutil
import site
import sys
from pathlib import Path

SITE = Path(site.getsitepackages()[0])


def replace(path, old, new):
    text = path.read_text()
    assert old in text, (path, old)
    path.write_text(text.replace(old, new))


def adapt_torchvision():
    """Its operators link to CUDA, and its image transforms do not need them."""
    replace(SITE / "torchvision/__init__.py", "    _autograd_registrations,\n    _meta_registrations,\n", "")


def adapt_vllm(source):
    """Selects the runner and sampler without Triton that it keeps for other processors, and leaves out oneDNN."""
    platform = SITE / "vllm/platforms/cpu.py"
    replace(platform, "if cls.get_cpu_architecture() == CpuArchEnum.X86 and not HAS_TRITON:", "if False:")
    replace(platform, "return not HAS_TRITON and cls.get_cpu_architecture() != CpuArchEnum.X86", "return True")
    # Only the kernels for AVX2 are built, whatever more the processor has.
    replace(platform, "            if torch.cpu._is_avx512_supported():\n", "            if False:\n")
    replace(
        SITE / "vllm/v1/sample/ops/topk_topp_sampler.py",
        "if current_platform.get_cpu_architecture() == CpuArchEnum.X86:\n        # Masks",
        "if False:\n        # Masks",
    )
    kernels = Path(source, "csrc/cpu")
    bindings = (kernels / "torch_bindings.cpp").read_text()
    onednn = r"#if defined\(__AVX512F__\) \|\| defined\(__AVX2__\) \|\| +\\\n(.*\\\n)*.*\n"
    bindings, found = re.subn(onednn, "#if 0\n", bindings)
    assert found == 1
    bindings = bindings.replace("#if !defined(__x86_64__) && !defined(_M_X64)", "#if 1")
    bindings = bindings.replace("#if defined(__AVX512F__) || defined(__AVX2__)\n", "#if 0\n")
    (kernels / "bindings.cpp").write_text(bindings)


def adapt_sglang():
    """Stands in for its compiled kernels, and keeps LoRA from asking for a GPU's pinned memory."""
    (SITE / "sgl_kernel").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("sgl_kernel.py"), SITE / "sgl_kernel/__init__.py")
    for path in (SITE / "sglang/srt/lora").rglob("*.py"):
        path.write_text(path.read_text().replace("pin_memory=True", "pin_memory=False").replace(".pin_memory()", ""))


if __name__ == "__main__":
    adapt_torchvision()
    {"vllm": adapt_vllm, "sglang": adapt_sglang}[sys.argv[1]](*sys.argv[2:])
