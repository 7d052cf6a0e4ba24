"""Makes the fixtures of test_compatibility.py with release 0a9170f: make.py PROGRAM UV

All is made under ROOT, with the system's tools, and the test moves it to a folder of its own.
"""

import functools
import hashlib
import http.server
import json
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from python_projects import pure_wheel, quick_project, write  # noqa: E402

ROOT = Path("/tmp/released")
FILES = {
    "cmake/CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\n"
    "project(a C)\nadd_executable(a a.c)",
    "cmake/a.c": "int main(void) { return 1; }\n",
    "recipe/default.nix": '{ runCommand }: runCommand "made" { } "mkdir $out; echo 1 > $out/value"',
    "kernel/build.toml": """
        general = { name = "pure", version = 1, license = "MIT", backends = ["cpu"] }
        torch-noarch = {}
    """,
    "kernel/torch-ext/pure/__init__.py": "",
}
# Each is run in ROOT, and the fields of its JSON are recorded.
COMMANDS = [
    "build --json demo-1.0 --backend cpu",
    "plan --json demo-1.0 --backend cpu",
    "plan --json recipe --backend cpu",
    "plan --json kernel --backend cpu",
    "build --json kernel --torch 2.11 --backend cpu --torch-index INDEX",
    "audit --json WHEEL",
    "repair --json WHEEL -o repaired",
    "doctor --json json",
    "cache info --json",
    "run --json -- true",
]


def fields(value, path=""):
    """Each as its path and type: "steps.run int"."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path + "[]")}
    if not isinstance(value, dict):
        return {f"{path} {type(value).__name__}"}
    named = {key: item for key, item in value.items() if "/" not in key}
    return {field for key, item in named.items() for field in fields(item, f"{path}.{key}")}


def expand(command, root):
    wheel = str(next(root.glob("dist/*.whl"), ""))
    return command.replace("INDEX", (root / "index").as_uri()).replace("WHEEL", wheel).split()


def add_torch(root, version):
    pure_wheel(root / "index/torch", "torch", "", version=version)
    with zipfile.ZipFile(root / f"index/torch/torch-{version}-py3-none-any.whl", "a") as w:
        w.writestr("torch/__init__.py", "")
        w.writestr("torch/version.py", f"__version__ = '{version}'\ncuda = None\n")
    for folder in (root / "index").iterdir():
        links = [f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.glob("*.whl")]
        (folder / "index.html").write_text("\n".join(links))


def main(program, uv):
    write(ROOT, FILES)
    (ROOT / "bin").mkdir()
    (ROOT / "index").mkdir()
    shutil.copy(program, ROOT / "bin/torchkiln")
    shutil.copy(uv, ROOT / "bin/uv")
    env = {"PATH": f"{ROOT}/bin:/usr/bin:/bin", "HOME": f"{ROOT}/home"}
    env["TORCHKILN_CACHE"] = f"{ROOT}/store"

    def kiln(*args):
        return subprocess.check_output(["torchkiln", *args], env=env, cwd=ROOT, text=True)

    pure_wheel(ROOT / "index/numpy", "numpy", "")
    add_torch(ROOT, "2.11.0")
    quick_project(ROOT / "demo-1.0", files={"native.cpp": "int answer() { return 42; }\n"})
    facts = {"json": {c: sorted(fields(json.loads(kiln(*expand(c, ROOT))))) for c in COMMANDS}}

    sdist = Path(shutil.make_archive(ROOT / "demo-1.0", "gztar", ROOT, "demo-1.0"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=ROOT)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        digest = hashlib.sha256(sdist.read_bytes()).hexdigest()
        facts["url"] = f"http://127.0.0.1:{server.server_port}/{sdist.name}#sha256={digest}"
        kiln("build", facts["url"], "--backend", "cpu")
        server.shutdown()
    kiln("build", "recipe", "--backend", "cpu")
    kiln("run", "--", "cmake", "-S", "cmake", "-B", "cmake/build", "-G", "Unix Makefiles")

    commands = ["build", "plan", "run", "audit", "repair", "doctor", "init"]
    commands += ["cache info", "cache verify", "cache trim"]
    facts["flags"] = {
        command: ",".join(re.findall(r"(?m)^  (-\S+)", kiln(*command.split(), "--help"))).split(",")
        for command in commands
    }
    (HERE / "interface.json").write_text(json.dumps(facts, indent=1) + "\n")

    def without_owner(member):
        member.uname = member.gname = ""
        left_out = member.name.startswith("store/toolchain-1") or member.name.endswith(".bin")
        return None if left_out or member.name.endswith("/a.out") else member

    with tarfile.open(HERE / "files.tar.xz", "w:xz") as archive:
        for name in ("store", "cmake", "recipe", "kernel", "index", "demo-1.0", "dist/made"):
            archive.add(ROOT / name, name, filter=without_owner)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(*sys.argv[1:])
