"""The tutorials' commands, with tiny stand-ins where they name something large."""

import itertools
import re
import shutil
import subprocess
import tarfile
import threading

import pytest
from mock_hub import mock_hub
from python_projects import c_project, cuda_project, environment_like_ours
from test_provision import Registry
from tiny_kernel import write_kernel
from tutorials import blocks_of, run_blocks


def test_installing_a_slow_package(kiln, tmp_path):
    project = cuda_project(tmp_path / "torch_scatter-1.0")
    for name in ("setup.py", "module.c"):
        text = (project / name).read_text()
        (project / name).write_text(re.sub(r'(?<=["_])demo', "torch_scatter", text))
    page = tmp_path / "simple/torch-scatter"
    page.mkdir(parents=True)
    with tarfile.open(page / f"{project.name}.tar.gz", "w:gz") as sdist:
        sdist.add(project, project.name)
    (page / "index.html").write_text(f'<a href="{project.name}.tar.gz">{project.name}.tar.gz</a>')
    environment_like_ours(tmp_path / "venv")
    index = page.parent.as_uri()
    env = {"VIRTUAL_ENV": str(tmp_path / "venv"), "PIP_INDEX_URL": index, "PIP_FIND_LINKS": ""}
    said = run_blocks(kiln, blocks_of("install"), tmp_path, env)
    first, again = re.findall(r"(\d+) steps? run", said)
    assert int(first) > 0 and again == "0"
    assert list((tmp_path / "venv").glob("lib/*/site-packages/torch_scatter*.so"))


def test_writing_a_kernel(warm_kiln, tmp_path):
    blocks = blocks_of("kernel")
    said = run_blocks(warm_kiln, blocks, tmp_path)
    promised = re.findall(r"# (tensor.*)", "".join(blocks))
    assert re.findall(r"^tensor.*", said, re.MULTILINE) == promised and len(promised) == 2
    assert "2 passed" in said


# A build backend in the project, so that no Python needs setuptools.
BACKEND = """
import os, subprocess, sys, sysconfig, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    include, module = sysconfig.get_path("include"), "demo" + sysconfig.get_config_var("EXT_SUFFIX")
    flags = ["-shared", "-fPIC", "-I" + include, "-o", module]
    subprocess.run([os.environ["CC"], *flags, "module.c", "answer.c"], check=True)
    tag = "cp{0}{1}-cp{0}{1}-linux_{2}".format(*sys.version_info[:2], os.uname().machine)
    with zipfile.ZipFile(f"{folder}/demo-1.0-{tag}.whl", "w") as wheel:
        wheel.write(module)
        fields = "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n"
        wheel.writestr("demo-1.0.dist-info/METADATA", fields)
        fields = f"Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: {tag}\\n"
        wheel.writestr("demo-1.0.dist-info/WHEEL", fields)
    return f"demo-1.0-{tag}.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
REPORT = "import demo, importlib.metadata as m; print(demo.answer(), m.version('demo'))"


@pytest.fixture
def pypi(tmp_path):
    """Serves `tmp_path`, with two stand-ins for Torch in its index."""
    registry = Registry(tmp_path)
    registry.add_wheel("numpy", "2.0")
    for torch in ("2.10.0", "2.11.0"):
        files = {"torch/__init__.py": "", "torch/version.py": f"__version__ = '{torch}'\n"}
        registry.add_wheel("torch", torch, files)
    threading.Thread(target=registry.server.serve_forever, daemon=True).start()
    yield registry
    registry.server.shutdown()
    registry.server.server_close()


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_publishing(kiln, pypi, tmp_path):
    build, index, install, upload = blocks_of("publish")
    files = {"backend.py": BACKEND, "pyproject.toml": PYPROJECT}
    project = c_project(tmp_path / "demo", files=files)
    env = {"URL": f"{pypi.url}/demo/dist", "UV_CACHE_DIR": str(tmp_path / "uv")}
    env.update(UV_DEFAULT_INDEX=f"{pypi.url}/simple", UV_NO_CONFIG="1", no_proxy="127.0.0.1")
    env.update(PIP_INDEX_URL=f"{pypi.url}/simple", PIP_FIND_LINKS="", PIP_NO_CACHE_DIR="1")
    run_blocks(kiln, [build, index], project, env)
    assert len(list(project.glob("dist/demo-*-manylinux_2_28_*.whl"))) == 4

    pythons = sorted(kiln.store.glob("toolchain-1/python3*/bin/python"))
    assert len(pythons) == 2
    for python, torch, installer in itertools.product(pythons, ("2.10", "2.11"), ("", "uv ")):
        venv = tmp_path / "venv"
        subprocess.run([python, "-m", "venv", "--clear", "--without-pip", venv], check=True)
        pypi.server.requests.clear()
        commands = [installer + install.replace("2.10", torch), f'python -c "{REPORT}"']
        said = run_blocks(
            kiln, commands, tmp_path, {**env, "VIRTUAL_ENV": str(venv), "PIP_PYTHON": str(venv)}
        )
        assert said.endswith(f"42 1.0+cputorch{torch}\n")
        fetched = {path for path in pypi.server.requests if re.search(r"/demo-.*whl$", path)}
        assert len(fetched) == 1, "the metadata files should spare it the other wheels"

    kernel = write_kernel(tmp_path / "kernel")
    with mock_hub(tmp_path / "hf") as hub:
        run_blocks(kiln, [upload], kernel, hub.env)
    assert any(name.endswith(".so") for name in hub.repos["my-team/my-kernel"]["v2"])
