"""An environment to build packages for and install them in."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from python_projects import pure_wheel, quick_project, write
from small_torch import C10, MODULE, TAG, USES_TORCH, extension, named_library

LINK_TORCH = '[os.path.join(__import__("torch").__path__[0], "lib/libc10.so")]'
# Its source follows the Torch that it is built against, as one that includes Torch's headers does.
FOLLOWS_TORCH = 'open("use.h", "w").write(open(__import__("torch").__path__[0] + "/use.h").read())'


class Place:
    """An environment with the small Torch, and a folder of links as its only index."""

    def __init__(self, kiln, torch, folder):
        self.kiln, self.torch, self.folder = kiln, torch, folder
        self.links = folder / "links"
        self.links.mkdir()
        self.set_torch("2.11.0", "answer")
        self.env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.links)}

    def set_torch(self, version, function):
        site = self.torch.site
        for old in site.glob("torch-*.dist-info"):
            shutil.rmtree(old)
        self.torch.c10.unlink()
        named_library(self.torch.c10, C10.replace("answer", function), language="c++")
        files = {
            "torch/version.py": f"__version__ = '{version}'\ncuda = None\n",
            "torch/use.h": USES_TORCH.replace("answer", function),
            f"torch-{version}.dist-info/METADATA": f"Name: torch\nVersion: {version}\n",
        }
        write(site, files)

    def project(self, name, value="1", native=False, **options):
        if native:
            value = f"[{FOLLOWS_TORCH}, {value}][1]"
            options.update(
                files={"native.cpp": MODULE + '#include "use.h"', **options.get("files", {})},
                link=LINK_TORCH,
            )
        folder = self.folder / f"{name}-{options.get('version', '1.0')}"
        return quick_project(folder, value, name=name, **options)

    def sdist(self, name, *args, **options):
        project = self.project(name, *args, **options)
        shutil.make_archive(self.links / project.name, "gztar", self.folder, project.name)
        shutil.rmtree(project)

    def native_wheel(self, name, function):
        pure_wheel(self.links, name, "VALUE = 'ready'")
        wheel = self.links / f"{name}-1.0-{TAG}.whl"
        (self.links / f"{name}-1.0-py3-none-any.whl").rename(wheel)
        source = USES_TORCH.replace("answer", function)
        with zipfile.ZipFile(wheel, "a") as archive:
            library = extension(self.folder / "ext.so", source, self.torch.c10)
            archive.write(library, f"{name}_native/ext.so")
        return wheel

    def __call__(self, command, *args, status=0):
        args = (command, *args, "--python", self.torch.root, "--json")
        result = self.kiln(*args, status=status, env=self.env, cwd=self.folder)
        self.said = result.stderr
        self.report = json.loads(result.stdout or "{}")
        return {package["name"]: package["status"] for package in self.report.get("packages", [])}

    def value(self, name):
        return self.torch.run(f"import {name}; print({name}.VALUE)").stdout.strip()

    def loads(self, name):
        return not self.torch.load_error(self.torch.site / f"{name}_native/ext.so")

    def snapshot(self):
        root = self.torch.root
        return {p.relative_to(root): p.is_file() and p.read_bytes() for p in root.rglob("*")}

    def uv_install(self, *args):
        uv = Path(sys.executable).with_name("uv")
        command = [uv, "pip", "install", "--python", self.torch.python, "--no-deps", "--no-index"]
        subprocess.run([*command, "--no-cache", *args], check=True, capture_output=True)


@pytest.fixture
def place(warm_kiln, small_torch, tmp_path):
    return Place(warm_kiln, small_torch.copy(tmp_path / ".venv"), tmp_path)
