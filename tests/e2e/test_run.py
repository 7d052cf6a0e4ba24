"""`torchkiln run`."""

import json
import shutil
import subprocess
import sys

import pytest
from python_projects import KERNEL, MODULE, c_project, environment_like_ours, write

PROGRAM = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'


def steps(kiln, *command, **options):
    return json.loads(kiln("run", "--json", *command, **options).stdout.splitlines()[-1])["steps"]


def test_arguments_streams_and_status_pass_through(kiln):
    words = ["[a,b]", "", "--", "-v", "a b"]
    script = 'printf "<%s>" "$@"; echo oops >&2; exit 7'
    result = kiln("run", "--", "sh", "-c", script, "sh", *words, status=7)
    assert result.stdout == "".join(f"<{word}>" for word in words)
    assert "oops\n" in result.stderr
    assert "no-such-program" in kiln("run", "--", "no-such-program", status=2).stderr
    kiln("run", status=2)


def test_a_shim_answers_as_the_compiler_does(kiln, tmp_path):
    files = {"bad.c": "int f(void) { return oops; }\n", "a b.h": "", "flags": "-Wall -MD -MF deps"}
    write(tmp_path, {**files, "ok.c": '#include "a b.h"\nint f(void) { int unused; return 0; }\n'})
    for arguments in (["-c", "bad.c"], ["@flags", "-c", "ok.c"], ["--version"], ["-c", "none.c"]):
        (tmp_path / "deps").unlink(missing_ok=True)
        plain = subprocess.run(["gcc", *arguments], cwd=tmp_path, capture_output=True, text=True)
        made = {path: path.read_bytes() for path in tmp_path.glob("deps")}
        for _ in ("cold", "warm"):
            (tmp_path / "deps").unlink(missing_ok=True)
            ours = kiln("run", "--", "gcc", *arguments, cwd=tmp_path, status=plain.returncode)
            assert ours.stdout == plain.stdout
            assert plain.stderr in ours.stderr
            for path, text in made.items():
                assert set(path.read_bytes().split()) - {b"\\"} == set(text.split()) - {b"\\"}


def test_a_cmake_folder_keeps_working_later_and_without_torchkiln(kiln, tmp_path):
    lists = "cmake_minimum_required(VERSION 3.18)\nproject(hello C)\nadd_executable(hello main.c)\n"
    configure = ["cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug"]
    one, two = (write(tmp_path / n, {"CMakeLists.txt": lists, "main.c": PROGRAM}) for n in "ab")
    program = kiln.program
    kiln.program = shutil.copy(program, tmp_path)
    assert steps(kiln, "--", *configure, cwd=one) == {"run": 0, "cached": 0, "fallback": 0}
    (tmp_path / program.name).unlink()
    kiln.program = program
    assert steps(kiln, "--", "cmake", "--build", "build", cwd=one)["run"] > 0
    kiln("run", "--", *configure, cwd=two)
    assert steps(kiln, "--", "cmake", "--build", "build", cwd=two)["run"] == 1  # The link.

    (one / "main.c").write_text(PROGRAM.replace("hello", "again"))
    subprocess.run(["cmake", "--build", "build"], cwd=one, check=True, capture_output=True)
    assert subprocess.check_output(one / "build" / "hello") == b"again\n"


def test_cmake_installs_a_library_whose_run_path_leads_into_the_toolkit(warm_kiln, tmp_path):
    lists = """cmake_minimum_required(VERSION 3.18)
project(hello C)
add_library(hello SHARED main.c)
set_target_properties(hello PROPERTIES BUILD_RPATH $ENV{CUDA_HOME}/lib)
install(TARGETS hello DESTINATION lib)
"""
    write(tmp_path, {"CMakeLists.txt": lists, "main.c": PROGRAM})
    script = "cmake -B build && cmake --build build && cmake --install build --prefix out"
    warm_kiln("run", "--", "sh", "-c", script, cwd=tmp_path)
    assert b"toolkit-" in (tmp_path / "build/libhello.so").read_bytes()
    assert b"toolkit-" not in (tmp_path / "out/lib/libhello.so").read_bytes()


def test_nvcc_is_one_call_however_it_is_found(warm_kiln, tmp_path):
    write(tmp_path, {"kernel.cu": KERNEL + "// by any name\n"})
    first = steps(warm_kiln, "--arch=9.0", "--", "nvcc", "-c", "kernel.cu", cwd=tmp_path)
    script = '"$CUDA_HOME/bin/nvcc" -arch=sm_80 -c kernel.cu'
    second = steps(warm_kiln, "--arch=9.0", "--", "sh", "-c", script, cwd=tmp_path)
    assert first["fallback"] == second["run"] == 0
    assert second["cached"] == first["run"] + first["cached"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installers_share_compiles_whatever_their_temporary_folders(kiln, tmp_path, installer):
    if installer == "uv" and not shutil.which("uv", path=kiln.env["PATH"]):
        pytest.skip("uv is not installed")
    c_project(tmp_path / "demo-1.0")
    sdist = shutil.make_archive(tmp_path / "demo-1.0", "gztar", tmp_path, "demo-1.0")
    counts = []
    for name in ("one", "two"):
        python = environment_like_ours(tmp_path / name)
        command = [python, "-m", "pip", "install", "--no-cache-dir"]
        if installer == "uv":
            command = ["uv", "pip", "install", "--no-cache", "--python", python]
        counts.append(steps(kiln, "--", *command, "--no-index", "--no-build-isolation", sdist))
        code = "import demo; print(demo.answer())"
        assert subprocess.check_output([python, "-c", code], cwd=tmp_path / name) == b"42\n"
    assert counts[0]["run"] > 0
    assert counts[1]["run"] == 0


def test_a_jit_build_survives_a_killed_one_and_shares_its_compiles(kiln, tmp_path):
    source = MODULE.replace("NAME", "demo") + "int answer() { return 42; }\n"
    script = """
        import os, signal, subprocess, sys, time
        from torch.utils.cpp_extension import load

        def answer(folder):
            os.makedirs(folder, exist_ok=True)
            return load("demo", ["demo.cpp"], build_directory=folder).answer()

        # The owner of the lock dies while we are waiting for it.
        os.makedirs(sys.argv[1])
        hold = "import os, time; os.open('lock', os.O_CREAT); print(flush=True); time.sleep(1); "
        hold += "open('was-held', 'w').write(str(os.path.exists('lock'))); os.kill(os.getpid(), 9)"
        owner = subprocess.Popen([sys.executable, "-c", hold], cwd=sys.argv[1], stdout=-1)
        owner.stdout.readline()
        signal.alarm(120)
        assert answer(os.path.abspath(sys.argv[1])) == 42
        assert open(sys.argv[1] + "/was-held").read() == "True"
    """
    write(tmp_path, {"demo.cpp": source, "jit.py": script})
    assert steps(kiln, "--", sys.executable, "jit.py", "first", cwd=tmp_path)["run"] > 0
    assert steps(kiln, "--", sys.executable, "jit.py", "second", cwd=tmp_path)["run"] == 0


def test_a_scripts_own_max_jobs_does_not_hold_ninja_back(warm_kiln, tmp_path):
    ninja = tmp_path / "ninja"
    ninja.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    ninja.chmod(0o755)
    script = (
        f"import os; os.environ.update(MAX_JOBS='1', PATH={str(tmp_path)!r})\n"
        "from torch.utils.cpp_extension import _run_ninja_build\n"
        "_run_ninja_build('.', False, 'failed')"
    )
    warm_kiln("run", "-j5", "--", sys.executable, "-c", script, cwd=tmp_path)
    assert (tmp_path / "arguments").read_text().split()[-2:] == ["-j", "20"]


def test_the_users_own_sitecustomize_still_runs(kiln, tmp_path):
    write(tmp_path, {"sitecustomize.py": "print('mine')"})
    env = {"PYTHONPATH": str(tmp_path)}
    assert kiln("run", "--", sys.executable, "-c", "", env=env).stdout == "mine\n"


@pytest.mark.gpu
def test_load_inline_gives_a_kernel_that_runs(warm_kiln, tmp_path):
    if not shutil.which("nvidia-smi"):
        pytest.skip("needs an NVIDIA GPU")
    script = '''
        import torch
        from torch.utils.cpp_extension import load_inline
        cuda = """
        __global__ void twice_kernel(float* x) { x[threadIdx.x] *= 2; }
        void twice(torch::Tensor x) { twice_kernel<<<1, x.numel()>>>(x.data_ptr<float>()); }
        """
        module = load_inline("twice", "void twice(torch::Tensor x);", cuda, functions=["twice"])
        x = torch.arange(8.0, device="cuda")
        module.twice(x)
        assert x.tolist() == list(range(0, 16, 2))
    '''
    write(tmp_path, {"inline.py": script})
    counts = [
        steps(
            warm_kiln,
            f"--env=TORCH_EXTENSIONS_DIR={tmp_path / name}",
            "--",
            sys.executable,
            "inline.py",
            cwd=tmp_path,
        )
        for name in ("first", "second")
    ]
    assert counts[0]["run"] > 0
    assert counts[0]["fallback"] == counts[1]["run"] == 0
