"""The launcher form, `torchkiln.enable()`, and what a JIT build leaves for a plain process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from jupyter_client.manager import start_new_kernel
from python_projects import KERNEL, MODULE, write

LOAD = """
import os, sys
from torch.utils.cpp_extension import load_inline

def build(name, cuda=None, verbose=False):
    source = MODULE.replace("NAME", name) + "int answer() { return 42; }"
    return load_inline(name, source, cuda, no_implicit_headers=True, verbose=verbose).answer()
""".replace("MODULE", repr(MODULE))


def entries(kiln):
    return sum(1 for path in kiln.store.glob("manifest*/**/*") if path.is_file())


@pytest.fixture
def jit_env(kiln, tmp_path):
    """For a Python that has our package, laid out as `pip install --target` does."""
    shutil.copytree(ROOT / "python/torchkiln", tmp_path / "site/torchkiln")
    (tmp_path / "site/bin").mkdir()
    (tmp_path / "site/bin/torchkiln").symlink_to(kiln.program)
    write(tmp_path, {"site/jit.py": LOAD})
    return {
        **kiln.env,
        "PYTHONPATH": str(tmp_path / "site"),
        "TORCH_EXTENSIONS_DIR": str(tmp_path / "built"),
        "TORCH_CUDA_ARCH_LIST": "9.0",
    }


def test_a_launcher_answers_as_the_compiler_does(kiln, tmp_path):
    write(tmp_path, {"ok.c": "int f(void) { int unused; return 0; }\n", "bad.c": "oops\n"})
    for arguments in (["-Wall", "-c", "ok.c"], ["-c", "bad.c"], ["--version"], []):
        plain = subprocess.run(["gcc", *arguments], cwd=tmp_path, capture_output=True, text=True)
        for name in (["gcc"], [shutil.which("gcc")], ["ccache", "gcc"]):
            ours = kiln(*name, *arguments, cwd=tmp_path, status=plain.returncode)
            assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    assert entries(kiln) == 1
    assert kiln(shutil.which("echo"), "any program").stdout == "any program\n"
    assert "gcc-99 was not found" in kiln("gcc-99", "-c", "ok.c", status=2).stderr
    bad = {"TORCHKILN_LAUNCHER_FLAGS": "--memroy 2G"}
    assert "--memroy" in kiln("gcc", "-c", "ok.c", cwd=tmp_path, env=bad, status=2).stderr


def test_cmake_folders_share_compiles_through_the_launcher(kiln, tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p CXX CUDA)
        add_library(p OBJECT f.cpp kernel.cu)
    """
    write(
        tmp_path, {"CMakeLists.txt": lists, "f.cpp": "int f() { return 1; }", "kernel.cu": KERNEL}
    )
    launchers = [f"-DCMAKE_{name}_COMPILER_LAUNCHER={kiln.program}" for name in ("CXX", "CUDA")]

    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, env=kiln.env, check=True)

    cmake("-B", "build", "-G", "Ninja", "-DCMAKE_CUDA_ARCHITECTURES=90", *launchers)
    cmake("--build", "build")
    assert entries(kiln) == 2
    made = {path: path.read_bytes() for path in tmp_path.glob("build/CMakeFiles/p.dir/*.o")}
    again = kiln("run", "--json", "--", "cmake", "--build", "build", "--clean-first", cwd=tmp_path)
    steps = json.loads(again.stdout.splitlines()[-1])["steps"]
    assert steps["run"] == 0 < steps["cached"]
    assert len(made) == 2 and all(path.read_bytes() == made[path] for path in made)


def test_enable_in_a_notebook(kiln, jit_env, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    manager, client = start_new_kernel(env={**jit_env, "IPYTHONDIR": str(tmp_path)}, cwd=tmp_path)

    def cell(code):
        reply = client.execute_interactive(code, timeout=300)["content"]
        return reply["status"] if reply["status"] == "ok" else reply["evalue"]

    try:
        assert cell("import jit, torchkiln") == "ok"
        assert "too little" in cell("torchkiln.enable(memory='1K')")
        assert cell("torchkiln.enable(); assert jit.build('first') == 42") == "ok"
        assert entries(kiln) == 2  # A compile and a link.
        assert "oops" in cell("jit.load_inline('bad', 'oops', no_implicit_headers=True)")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_enable_from_threads_and_for_pools(kiln, jit_env, tmp_path):
    script = """
        import multiprocessing, os, sys, torchkiln
        from concurrent.futures import ThreadPoolExecutor

        def work(name):
            if name.startswith("thread"):
                torchkiln.enable(jobs=2)
            import jit
            return jit.build(name)

        if __name__ == "__main__":
            with ThreadPoolExecutor() as threads:
                assert list(threads.map(work, ["thread1", "thread2", "thread3"])) == [42] * 3
            assert os.environ["PATH"].count("shims-1") == 1
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.map(work, [method]) == [42]
    """
    write(tmp_path, {"pools.py": script})
    subprocess.run([sys.executable, "pools.py"], cwd=tmp_path, env=jit_env, check=True)
    assert entries(kiln) == 5 * 2


def test_a_plain_process_keeps_a_module_that_run_built(kiln, jit_env):
    command = [sys.executable, "-c", f"import jit; jit.build('warm', {KERNEL!r}, verbose=True)"]
    env = {**jit_env, "CC": "gcc"}  # Torch passes it to nvcc.
    assert "[3/3]" in kiln("run", "--", *command, env=env).stdout
    assert entries(kiln) == 3
    assert b"no work to do" in subprocess.check_output(command, env=env)


@pytest.mark.parametrize("folder", [Path(sys.executable).parent, "/usr/bin"])
def test_ninja_builds_again_only_what_changed_whoever_runs_it(kiln, tmp_path, folder):
    """With two versions of ninja, and commands of every length that their hashes tell apart."""
    manifest = "cc = gcc\nrule cc\n  command = $cc -MD -MF $out.d -x c -c $in -o $out\n"
    manifest += "  depfile = $out.d\n  deps = gcc\n"
    manifest += "".join(f"build {'o' * n}: cc a.c\n" for n in range(1, 25))
    manifest += "build b.o: cc bb.c\n"
    write(tmp_path, {"build.ninja": manifest, "a.c": "", "bb.c": '#include "b.h"\n', "b.h": ""})
    env = {"PATH": f"{folder}:{os.environ['PATH']}"}

    def plain():
        return subprocess.check_output(["ninja"], cwd=tmp_path, env={**kiln.env, **env}, text=True)

    assert "[25/25]" in kiln("--as-ninja", env=env, cwd=tmp_path).stdout
    assert entries(kiln) == 2
    assert "no work" in plain()
    (tmp_path / "b.h").write_text("int changed;\n")
    assert "[1/1]" in plain()
    assert "no work" in kiln("--as-ninja", "-C", tmp_path, env=env).stdout
    (tmp_path / "build.ninja").write_text(manifest + "build c.o: cc a.c\n  cc = gcc -O2\n")
    assert "[1/1]" in kiln("--as-ninja", env=env, cwd=tmp_path).stdout
