"""Small Python projects for the tests. None includes a Torch header, so they compile quickly."""

import subprocess
import sys
import textwrap
import zipfile

MODULE = """
#include <Python.h>
int answer(void);
static PyObject* call(PyObject* self, PyObject* args) { return PyLong_FromLong(answer()); }
static PyMethodDef methods[] = {{"answer", call, METH_NOARGS, ""}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "NAME", "", -1, methods};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&module); }
"""

KERNEL = """
__global__ void fill(int* out) { *out = 42; }
extern "C" void launch(int* out) { fill<<<1, 1>>>(out); }
"""


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    return folder


def c_project(folder, before="", extension="", files=None):
    """The module `demo`, whose answer() gives 42. `before` runs at the top of setup.py."""
    setup = f"""
from setuptools import Extension, setup
demo = Extension("demo", ["module.c", "answer.c"], {extension})
setup(name="demo", version="1.0", py_modules=[], ext_modules=[demo])
"""
    sources = {
        "setup.py": textwrap.dedent(before) + setup,
        "module.c": MODULE.replace("NAME", "demo"),
        "answer.h": "#ifndef ANSWER\n#define ANSWER 42\n#endif\n",
        "answer.c": '#include "answer.h"\nint answer(void) { return ANSWER; }\n',
    }
    return write(folder, {**sources, **(files or {})})


def cuda_project(folder, flags=(), condition="True", kernels=None):
    """The same, with kernels that setup.py hands to $CUDA_HOME/bin/nvcc if `condition` holds."""
    kernels = kernels or {"kernel.cu": KERNEL}
    before = f"""
        import os, subprocess
        home = os.environ.get("CUDA_HOME")
        objects, link = [], []
        for source in {list(kernels)} if {condition} else []:
            objects.append(source + ".o")
            command = [home + "/bin/nvcc", "-Xcompiler", "-fPIC", *{list(flags)}]
            subprocess.run([*command, "-c", source, "-o", objects[-1]], check=True)
            link = ["-L" + home + "/lib64", "-lcudart_static", "-lstdc++"]
    """
    return c_project(folder, before, "extra_objects=objects, extra_link_args=link", kernels)


def answer_of(wheel, folder, module="demo"):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    code = f"import {module}; print({module}.answer())"
    return int(subprocess.check_output([sys.executable, "-B", "-c", code], cwd=folder))


def pure_wheel(folder, name, code, requires=(), version="1.0"):
    """A wheel in `folder` with the one module `name`."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requires]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(f"{info}/METADATA", "\n".join(fields) + "\n")
        tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        archive.writestr(f"{info}/WHEEL", tags)
        archive.writestr(f"{info}/RECORD", "")


def environment_like_ours(folder):
    """A virtual environment of its own that also sees the packages of the one running the tests."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    ours = next(path for path in sys.path if path.endswith("site-packages"))
    (next(folder.glob("lib/*/site-packages")) / "ours.pth").write_text(ours + "\n")
    return folder / "bin" / "python"


BACKEND = """
import json, os, subprocess, zipfile

def build_wheel(folder, settings=None, metadata=None):
    name, version, requires = PROJECT
    info = f"{name}-{version}.dist-info"
    file = f"{name}-{version}-py3-none-any.whl"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requires]
    value = json.dumps(EXPRESSION)
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        if os.path.exists("native.cpp"):
            compiler = os.environ.get("CXX", "g++")
            subprocess.run([compiler, "-fPIC", "-c", os.path.abspath("native.cpp")], check=True)
            subprocess.run([compiler, "-shared", "native.o", "-o", "native.so", *LINK], check=True)
            wheel.write("native.so", f"{name}_native/ext.so")
        wheel.writestr(f"{name}.py", "VALUE = " + value)
        wheel.writestr(f"{info}/METADATA", "\\n".join(fields) + "\\n")
        tags = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        wheel.writestr(f"{info}/WHEEL", tags)
        wheel.writestr(f"{info}/RECORD", "")
    return file
"""


def quick_project(folder, value="1", name="demo", version="1.0", requires=(), files=None, **more):
    """A project with a backend of its own, which starts far sooner than setuptools. Its module
    holds `value`, an expression that the build works out. A native.cpp becomes a library."""
    backend = BACKEND.replace("PROJECT", repr((name, version, list(requires))))
    backend = backend.replace("LINK", more.get("link", "[]")).replace("EXPRESSION", value)
    settings = f"""
        [build-system]
        requires = {list(more.get("build_requires", []))}
        build-backend = "backend"
        backend-path = ["."]
    """
    return write(folder, {"backend.py": backend, "pyproject.toml": settings, **(files or {})})


def git(folder, *args):
    settings = ["user.name=test", "user.email=test@localhost", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(["git", *options, *args], cwd=folder, check=True, capture_output=True)
