"""An environment with a stand-in for Torch that is laid out and loaded like the real one."""

import ctypes
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from native_files import shared_library

PYTHON = f"cp{sys.version_info[0]}{sys.version_info[1]}"
MACHINE = os.uname().machine
TAG = f"{PYTHON}-{PYTHON}-linux_{MACHINE}"
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

C10 = """
#include <string>
namespace c10 {
struct SourceLocation {};
struct Error { Error(SourceLocation, std::string); };
Error::Error(SourceLocation, std::string) {}
int answer() { return 42; }
namespace cuda { void SetDevice(signed char, bool) {} }
}
"""
INIT = """
import ctypes
ctypes.CDLL(__path__[0] + "/lib/libtorch_global_deps.so", ctypes.RTLD_GLOBAL)
ctypes.CDLL(__path__[0] + "/lib/libtorch_python.so")
"""
DRIVER = """
int cuInit(int flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int index) { return 0; }
int cuDeviceGetName(char* name, int size, int device) { name[0] = 'G'; return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? ARCH / 10 : ARCH % 10;
  return 0;
}
"""
MODULE = """
extern "C" void* PyModule_Create2(void*, int);
static struct { long count; void* base[4]; const char* name; void* rest[7]; } def = {1, {}, "ext"};
extern "C" void* PyInit_ext() { return PyModule_Create2(&def, 3); }
"""
USES_TORCH = 'namespace c10 { int answer(); }\nextern "C" int use() { return c10::answer(); }\n'


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


without_driver = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")


def named_library(path, source="", *flags, **options):
    return shared_library(
        path, source, f"-Wl,-soname,{path.name}", "-Wl,--no-as-needed", *flags, **options
    )


def driver(folder, cuda=13000, arch=90):
    """A driver with one GPU, for LD_LIBRARY_PATH."""
    return named_library(folder / "libcuda.so.1", DRIVER, f"-DVERSION={cuda}", f"-DARCH={arch}")


def extension(path, source="", *flags):
    """A Python module called `ext`, which needs no headers to build."""
    return shared_library(path, MODULE + source, "-Wl,--no-as-needed", *flags, language="c++")


class SmallTorch:
    def __init__(self, root):
        self.root = root
        self.python = root / "bin" / "python"
        self.site = root / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
        self.c10 = self.site / "torch" / "lib" / "libc10.so"
        self.cudart = self.site / "nvidia" / "cu13" / "lib" / "libcudart.so.13"

    def create(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.root], check=True)
        rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../nvidia/cu13/lib"
        named_library(self.cudart, "int cudaFree(void* p) { return 0; }")
        named_library(self.c10, C10, language="c++")
        named_library(self.c10.with_name("libtorch_global_deps.so"), "", rpath, self.cudart)
        named_library(self.c10.with_name("libtorch_python.so"), "", rpath, self.c10)
        (self.site / "torch/__init__.py").write_text(INIT)
        (self.site / "torch/version.py").write_text("__version__ = '2.11.0'\ncuda = '13.0'\n")
        return self

    def copy(self, root):
        return SmallTorch(shutil.copytree(self.root, root, symlinks=True))

    def run(self, code, **env):
        command = [self.python, "-c", code]
        return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})

    def load_error(self, library, **env):
        """What the real loader says, after `import torch`."""
        return self.run(f"import ctypes, torch; ctypes.CDLL({str(library)!r})", **env).stderr


def codes(report, severity="error"):
    return sorted(f["code"] for f in report["findings"] if f["severity"] == severity)


def finding(report, code):
    (found,) = (f for f in report["findings"] if f["code"] == code)
    return found
