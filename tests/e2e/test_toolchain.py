"""Finding and checking toolchains. Small scripts stand in for other versions of the tools."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from tiny_kernel import write_files, write_kernel

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
GXX = shutil.which("g++")


@pytest.fixture
def project(tmp_path):
    return write_kernel(tmp_path / "kernel")


def write_script(path, text):
    write_files(path.parent, {path.name: "#!/bin/sh\n" + text})
    path.chmod(0o755)
    return path


def fake_cuda(root, version="13.0.88", codes="sm_75 sm_80 sm_90 sm_110", newest_gcc=99):
    write_script(
        root / "bin/nvcc",
        f"""case $1 in
  --version) echo "Cuda compilation tools, release {version[:4]}, V{version}" ;;
  --list-gpu-code) echo {codes} ;;
  --help) echo "Allowed values for this option: 'sm_90','sm_90a'." ;;
esac""",
    )
    files = dict.fromkeys(
        ["include/cuda_runtime.h", "include/cusparse.h", "lib64/libcudart.so"], ""
    )
    write_files(root, {**files, "include/crt/host_config.h": f"#if __GNUC__ > {newest_gcc}\n"})
    return {"CUDA_HOME": str(root), **NO_GPU}


def fake_environment(root, version="2.11.0", cuda="13.0", libc10=""):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    site = Path(sysconfig.get_path("platlib", vars={"platbase": root}))
    files = {"version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n", "lib/libc10.so": libc10}
    write_files(site / "torch", {"__init__.py": "raise SystemExit('imported')", **files})
    return site


def test_without_a_gpu_or_a_list_torchs_architectures_are_used(warm_kiln, project):
    script = "import torch; print(torch._C._cuda_getArchFlags())"
    flags = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    archs = warm_kiln.json("plan", project, env=NO_GPU)["archs"]
    assert sorted("sm_" + arch.replace(".", "") for arch in archs) == sorted(flags)
    assert "using Torch's architectures" in warm_kiln("plan", project, env=NO_GPU).stderr


def test_the_gpu_that_the_driver_reports_is_the_default(warm_kiln, project, tmp_path):
    source = """
int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetName(char* name, int size, int device) { return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? (device == 0 ? 8 : 15) : 0;
  return 0;
}"""
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    env = {**fake_cuda(tmp_path / "cuda"), "LD_LIBRARY_PATH": str(tmp_path)}
    # The second GPU is newer than the toolkit, and runs PTX.
    assert warm_kiln.json("plan", project, env=env)["archs"] == ["11.0+PTX", "8.0"]


def test_an_architecture_that_nvcc_lacks_is_refused_before_any_compile(warm_kiln, project):
    message = warm_kiln("build", project, "--arch", "3.5;9.0", status=2).stderr
    assert "cannot build for 3.5" in message and "dropped" in message
    message = warm_kiln("build", project, env={"TORCH_CUDA_ARCH_LIST": "8.0a"}, status=2).stderr
    assert "TORCH_CUDA_ARCH_LIST: nvcc" in message and "9.0a" in message


def test_a_default_that_nvcc_lacks_is_left_out_with_a_warning(warm_kiln, project, tmp_path):
    result = warm_kiln("plan", project, env=fake_cuda(tmp_path / "cuda"))
    assert "leaving out 12.0" in result.stderr
    assert "for 7.5 8.0 9.0\n" in result.stdout


def test_a_renamed_architecture_gets_this_toolkits_name(warm_kiln, project, tmp_path):
    assert warm_kiln.json("plan", project, "--arch", "10.1")["archs"] == ["11.0"]
    env = fake_cuda(tmp_path / "cuda", codes="sm_90 sm_101")
    assert warm_kiln.json("plan", project, "--arch", "11.0", env=env)["archs"] == ["10.1"]


def test_architecture_lists_are_read_leniently(warm_kiln, project):
    env = {"TORCH_CUDA_ARCH_LIST": "9.0.a；sm_80, 100f 12.0+ptx"}
    assert warm_kiln.json("plan", project, env=env)["archs"] == ["10.0f", "12.0+PTX", "8.0", "9.0a"]


def test_major_cuda_skew_is_an_error_and_minor_skew_a_warning(warm_kiln, project, tmp_path):
    result = warm_kiln("plan", project, env=fake_cuda(tmp_path / "a", "12.9.86"), status=2)
    assert "built with CUDA 13.0" in result.stderr and "--cuda 13.0" in result.stderr
    result = warm_kiln("plan", project, env=fake_cuda(tmp_path / "b", "13.1.2"))
    assert "warning: Torch 2.11.0+cu130 was built with CUDA 13.0" in result.stderr
    result = warm_kiln("plan", project, env={"CUDA_HOME": str(project)}, status=2)
    assert "has no bin/nvcc" in result.stderr


def test_the_toolkit_that_matches_torch_wins_over_the_first_on_path(warm_kiln, project, tmp_path):
    for version in ("12.9.86", "13.0.7"):
        fake_cuda(tmp_path / version, version)
    path = f"{tmp_path}/12.9.86/bin:{tmp_path}/13.0.7/bin:{os.environ['PATH']}"
    env = {"PATH": path, "CUDA_HOME": "", "CUDA_PATH": ""}
    assert "CUDA 13.0.7" in warm_kiln.json("plan", project, "--arch", "9.0", env=env)["toolchain"]


def test_a_compiler_that_nvcc_refuses_gives_way_to_one_it_takes(warm_kiln, project, tmp_path):
    too_new = write_script(tmp_path / "bin/g++", "echo gcc 31 1 0")
    env = {**fake_cuda(tmp_path / "cuda", newest_gcc=30), "PATH": str(tmp_path / "bin")}
    assert "install g++-30" in warm_kiln("plan", project, env=env, status=2).stderr
    fitting = write_script(tmp_path / "bin/g++-29", "echo gcc 29 1 0")
    argv = warm_kiln.json("plan", project, env=env)["commands"][0]["argv"]
    assert argv[argv.index("-ccbin") + 1] == str(fitting)
    result = warm_kiln("plan", project, env={**env, "CXX": str(too_new)}, status=2)
    assert "does not accept g++ 31.1.0" in result.stderr


def test_a_toolkit_in_the_shape_of_nvidias_wheels_builds_and_links(warm_kiln, project, tmp_path):
    nvcc = warm_kiln.json("plan", project, "--arch", "9.0")["commands"][0]["argv"][0]
    real, home = Path(nvcc).parents[1], tmp_path / "nvidia/cu13"
    (home / "lib").mkdir(parents=True)
    for name in ("bin", "include", "nvvm"):
        (home / name).symlink_to(real / name)
    (home / "lib/libcudart.so.13").symlink_to(real / "lib64/libcudart.so.13")
    options = ["--arch", "9.0", "-o", tmp_path / "out", "--ops-id", "wheels"]
    result = warm_kiln.json("build", project, *options, env={"CUDA_HOME": str(home)})
    assert result["steps"]["fallback"] == 0


def test_torch_is_read_from_its_files_and_a_new_one_is_noticed(warm_kiln, project, tmp_path):
    old_abi = "_ZN3c105ErrorC2ENS_14SourceLocationESs\0"
    site = fake_environment(tmp_path / "env", "2.6.0", cuda=None, libc10=old_abi)
    options = ["plan", project, "--python", tmp_path / "env"]
    assert warm_kiln.json(*options)["variant"].startswith("torch26-cxx98-cpu-")
    assert "without CUDA" in warm_kiln(*options, "--backend", "cuda", status=2).stderr
    write_files(site / "torch", {"version.py": "__version__ = '2.14.0'", "lib/libc10.so": ""})
    plan = warm_kiln.json(*options)
    assert plan["variant"].startswith("torch214-cxx11-cpu-")
    assert "-std=gnu++20" in plan["commands"][0]["argv"]
    shutil.rmtree(site / "torch")
    assert "Torch is not installed" in warm_kiln(*options, status=2).stderr


def test_a_probe_is_not_repeated_until_its_program_changes(warm_kiln, project, tmp_path):
    text = f'echo >> "{tmp_path}/calls"; exec {GXX} "$@"'
    env = {"CXX": f"ccache {write_script(tmp_path / 'cxx', text)}"}
    for expected in (1, 1):
        warm_kiln("plan", project, "--backend", "cpu", env=env)
        assert len((tmp_path / "calls").read_text()) == expected
    write_script(tmp_path / "cxx", text + "\n")
    warm_kiln("plan", project, "--backend", "cpu", env=env)
    assert len((tmp_path / "calls").read_text()) == 2
