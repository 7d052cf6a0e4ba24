"""A Hub kernel project whose sources include no Torch header, so it compiles in a second."""

import json
import subprocess
import sys

BUILD_TOML = """\
[general]
name = "tiny-op"
edition = 5
version = 2
license = "MIT"
backends = ["cpu", "cuda", "rocm"]

[torch]
src = ["torch-ext/binding.cpp"]

[kernel.cpu]
backend = "cpu"
depends = ["torch"]
src = ["csrc/answer.cpp"]

[kernel.rocm]
backend = "rocm"
depends = ["torch"]
src = ["csrc/answer.cu"]

[kernel.cuda]
backend = "cuda"
depends = ["torch"]
src = ["csrc/answer.cu"]
"""

FILES = {
    "build.toml": BUILD_TOML,
    "torch-ext/binding.cpp": """\
#include "registration.h"
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
""",
    "torch-ext/tiny_op/__init__.py": """\
import ctypes

from . import _ops

answer = ctypes.CDLL(getattr(_ops, _ops.add_op_namespace_prefix("")[:-2]).__file__).answer
""",
    "csrc/value.h": "constexpr int kValue = 42;\n",
    "csrc/answer.cpp": '#include <value.h>\nextern "C" int answer() { return kValue; }\n',
    "csrc/answer.cu": """\
#include "value.h"
__global__ void fill(int* out) { *out = kValue; }
extern "C" void launch(int* out) { fill<<<1, 1>>>(out); }
extern "C" int answer() { return kValue; }
""",
}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def write_kernel(root, changes=None):
    """`changes` replaces or adds files. Text appended to BUILD_TOML lands in [kernel.cuda]."""
    return write_files(root, {**FILES, **(changes or {})})


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def metadata(variant):
    return json.loads((variant / "metadata.json").read_text())


def evaluate(folder, backend, expression, python=sys.executable):
    """Loads a kernel with the Hub's client, in a new process, and prints `expression`."""
    script = (
        "import kernels, pathlib, sys, torch\n"
        "kernel = kernels.get_local_kernel(pathlib.Path(sys.argv[1]), backend=sys.argv[2])\n"
        f"print({expression})"
    )
    result = subprocess.run([python, "-c", script, folder, backend], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
