"""`torchkiln build` on Python projects."""

import base64
import csv
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from python_projects import (
    MODULE,
    answer_of,
    c_project,
    cuda_project,
    environment_like_ours,
    git,
    pure_wheel,
    write,
)


@pytest.fixture
def build(kiln, tmp_path):
    """Builds for the CPU, and returns the report."""

    def run(source, *args, **options):
        return kiln.json(
            "build", source, "-o", tmp_path / "dist", "--backend=cpu", *args, **options
        )

    return run


@pytest.fixture
def answer(build, tmp_path):
    return lambda *args, **options: answer_of(build(*args, **options)["outputs"][0], tmp_path / "x")


def sdist_of(project, folder):
    return Path(shutil.make_archive(folder / project.name, "gztar", project.parent, project.name))


def recorded(report):
    with zipfile.ZipFile(report["outputs"][0]) as wheel:
        return json.loads(wheel.read("demo-1.0.dist-info/torchkiln.json"))


def test_a_folder_becomes_a_sound_wheel_and_is_left_alone(build, tmp_path):
    project = c_project(tmp_path / "a $b, é" / "demo", files={"build/lib.old/stale.py": ""})
    before = sorted(project.rglob("*"))
    report = build(project)
    assert sorted(project.rglob("*")) == before
    assert report["steps"]["fallback"] == report["steps"]["cached"] == 0
    assert answer_of(report["outputs"][0], tmp_path / "x") == 42
    with zipfile.ZipFile(report["outputs"][0]) as wheel:
        rows = list(csv.reader(wheel.read("demo-1.0.dist-info/RECORD").decode().splitlines()))
        assert sorted(row[0] for row in rows) == sorted(wheel.namelist())
        for name, digest, _ in (row for row in rows if not row[0].endswith("RECORD")):
            actual = base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest())
            assert digest == "sha256=" + actual.decode().rstrip("=")


def test_a_package_is_rebuilt_only_when_something_changed(kiln, tmp_path):
    outside = write(tmp_path / "outside", {"extra.h": "#define ANSWER 1\n"})
    project = c_project(tmp_path / "demo", before="print('the script ran')")

    def build(**env):
        env["CFLAGS"] = f"-I{outside} -include extra.h"
        result = kiln("build", ".", "-v", "--json", "--backend=cpu", env=env, cwd=project)
        wheel = json.loads(result.stdout)["outputs"][0]
        return "the script ran" in result.stderr, answer_of(wheel, tmp_path / "x")

    assert build() == (True, 1)
    assert build(SHLVL="9", MY_TOKEN="secret") == (False, 1)
    (outside / "extra.h").write_text("#define ANSWER 2\n")
    assert build() == (True, 2)
    assert build(ANY_SETTING="1") == (True, 2)
    (project / "answer.c").write_text("int answer(void) { return 3; }\n")
    assert build() == (True, 3)


def test_one_sdist_shares_its_compiles_between_folders_and_environments(build, tmp_path):
    where = "const char* where = __FILE__;\nint answer(void) { return 42; }\n"
    sdist = sdist_of(c_project(tmp_path / "demo-1.0", files={"answer.c": where}), tmp_path)
    reports = []
    for name in ("one", "two"):
        (tmp_path / name / "tmp").mkdir(parents=True)
        python = environment_like_ours(tmp_path / name / "venv")
        env = {"TMPDIR": str(tmp_path / name / "tmp")}
        reports.append(build(shutil.copy(sdist, tmp_path / name), "--python", python, env=env))
    assert reports[0]["steps"]["run"] > 0
    assert reports[1]["steps"]["run"] == 0
    with zipfile.ZipFile(reports[1]["outputs"][0]) as wheel:
        assert not any(os.fsencode(tmp_path.parent) in wheel.read(n) for n in wheel.namelist())


def test_a_requirement_comes_from_the_index(kiln, answer, tmp_path):
    page = tmp_path / "index" / "demo"
    page.mkdir(parents=True)
    links = []
    for version, value in (("1.0", 1), ("1.1", 2), ("2.0", 3)):
        files = {"answer.h": f"#define ANSWER {value}\n"}
        sdist = sdist_of(c_project(tmp_path / f"demo-{version}", files=files), page)
        digest = hashlib.sha256(sdist.read_bytes() if value != 1 else b"").hexdigest()
        links.append(f'<a href="{sdist.name}#sha256={digest}">{sdist.name}</a>')
    (page / "index.html").write_text("\n".join(links))
    env = {"PIP_INDEX_URL": page.parent.as_uri(), "PIP_EXTRA_INDEX_URL": page.parent.as_uri()}
    assert answer("Demo<2", env=env) == 2
    assert "sha256" in kiln("build", "demo==1.0", env=env, cwd=page, status=2).stderr
    assert "1.0, 1.1, 2.0" in kiln("build", "demo>3", env=env, cwd=page, status=2).stderr


def test_a_git_url_brings_its_revision_and_submodules(answer, tmp_path):
    library = write(tmp_path / "library", {"value.h": "#define ANSWER 7\n"})
    describe = "import subprocess; subprocess.run(['git', 'describe', '--tags'], check=True)"
    project = c_project(tmp_path / "demo", describe, files={"answer.h": '#include "lib/value.h"\n'})
    for folder in (library, project):
        git(folder, "init")
        if folder == project:
            git(project, "submodule", "add", library.as_uri(), "lib")
        git(folder, "add", ".")
        git(folder, "commit", "-m", "first")
    git(project, "tag", "-a", "v1", "-m", "v1")
    (project / "answer.h").write_text("#define ANSWER 8\n")
    git(project, "commit", "-am", "second")
    assert answer(f"git+{project.as_uri()}@v1") == 7
    assert answer(project) == 8


def test_patches_variables_and_config_settings_reach_the_build(kiln, answer, tmp_path):
    before = """
        import os, sys
        assert "--flavour=mint" in sys.argv
        sys.argv.remove("--flavour=mint")
    """
    project = c_project(tmp_path / "demo", before, 'define_macros=[("ANSWER", os.getenv("N"))]')
    patch = tmp_path / "double.patch"
    patch.write_bytes(
        b'--- a/answer.c\r\n+++ b/answer.c\r\n@@ -1,2 +1,2 @@\r\n #include "answer.h"\r\n'
        b"-int answer(void) { return ANSWER; }\r\n+int answer(void) { return 2 * ANSWER; }\r\n"
    )
    tweaks = ["--env", "N=5", "--config-setting=--build-option=--flavour=mint", "--patch", patch]
    assert answer(project, *tweaks) == 10
    refusal = kiln("build", project, *tweaks, "--patch", patch, cwd=tmp_path, status=2).stderr
    assert "double.patch does not apply" in refusal


def test_the_build_gets_the_targets_torch_and_a_layer_for_the_rest(kiln, tmp_path):
    """Whatever Torch the project or its build requirements ask for, and whether or not they ask."""
    wheels = tmp_path / "wheels"
    pure_wheel(wheels, "helper", "import deeper", requires=["deeper", "torch>=99"])
    pure_wheel(wheels, "deeper", "")
    pure_wheel(wheels, "late", "")
    pure_wheel(wheels, "torch", "raise SystemExit('the wrong Torch')", version="99.0")
    setup = f"""
        import helper, importlib.metadata, importlib.util, setuptools
        assert importlib.util.find_spec("torch").origin.endswith("torch/__init__.py")
        assert importlib.metadata.version("torch") == {metadata.version("torch")!r}
        setuptools.setup(name="demo", version="1.0", py_modules=[], setup_requires=["late"])
        import late
    """
    system = '[build-system]\nrequires = ["setuptools", "helper", "torch==99.0"]\n'
    project = write(tmp_path / "demo", {"setup.py": setup, "pyproject.toml": system})
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    result = kiln("build", project, "--json", env=env, cwd=tmp_path)
    assert "not torch==99.0" in result.stderr
    assert recorded(json.loads(result.stdout))["torch"].startswith(metadata.version("torch"))
    assert subprocess.run([sys.executable, "-c", "import helper"], capture_output=True).returncode


def test_an_environment_with_setuptools_alone_builds(warm_kiln, tmp_path):
    """As `uv pip install torch` leaves one: without pip, wheel or packaging."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    for pattern in ("setuptools*", "_distutils_hack", "distutils-precedence.pth"):
        for ours in Path(sysconfig.get_path("purelib")).glob(pattern):
            (site / ours.name).symlink_to(ours)
    options = ["--python", tmp_path / "venv", "--backend", "cpu", "--offline", "-o", tmp_path]
    (wheel,) = warm_kiln.json("build", c_project(tmp_path / "p"), *options)["outputs"]
    assert answer_of(wheel, tmp_path / "unpacked") == 42


def test_install_puts_the_wheel_in_the_environment(build, tmp_path):
    python = environment_like_ours(tmp_path / "venv")
    build(c_project(tmp_path / "demo"), "--python", python, "--install", "--offline")
    code = "import demo; print(demo.answer())"
    assert subprocess.check_output([python, "-c", code], cwd=tmp_path / "venv") == b"42\n"


@pytest.mark.parametrize("backend", ["scikit_build_core.build", "mesonpy"])
def test_other_backends_go_through_the_engine(build, tmp_path, backend):
    pytest.importorskip(backend)
    files = {
        "pyproject.toml": f"""
            [build-system]
            requires = []
            build-backend = "{backend}"
            [project]
            name = "demo"
            version = "1.0"
        """,
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.18)
            project(demo C)
            find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
            Python_add_library(demo MODULE WITH_SOABI module.c answer.c)
            install(TARGETS demo DESTINATION .)
        """,
        "meson.build": """
            project('demo', 'c')
            python = import('python').find_installation(pure: false)
            python.extension_module('demo', 'module.c', 'answer.c', install: true)
        """,
    }
    project = c_project(tmp_path / "demo", files=files)
    first = build(project)
    assert first["steps"]["run"] > 0
    assert answer_of(first["outputs"][0], tmp_path / "x") == 42
    assert build(project, "--env", "ANY_SETTING=1")["steps"]["run"] == 0


def test_a_pure_wheel_with_a_library_in_it_gets_a_platform_tag(build, tmp_path):
    setup = """
        import subprocess, setuptools
        subprocess.run("gcc -shared -fPIC answer.c -o demo/libanswer.so".split(), check=True)
        setuptools.setup(name="demo", version="1.0", packages=["demo"], package_data={"": ["*.so"]})
    """
    project = c_project(tmp_path / "demo", files={"setup.py": setup, "demo/__init__.py": ""})
    assert "-py3-none-linux_" in build(project)["outputs"][0]


def test_later_extensions_compile_while_the_first_is_still_being_built(kiln, tmp_path):
    """They compile one source to one object path with different flags, so order must be kept."""
    setup = """
        import time
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        class Slow(build_ext):
            def build_extension(self, extension):
                super().build_extension(extension)
                open("built", "a").write(extension.name + " ")
                if extension.name == "one":
                    time.sleep(3)

        def extension(name, value):
            return Extension(name, [name + ".c", "answer.c"], define_macros=[("ANSWER", value)])

        modules = [extension("one", "1"), extension("two", "2")]
        setup(name="demo", version="1.0", py_modules=[], ext_modules=modules,
              cmdclass={"build_ext": Slow})
        assert open("built").read() == "one two "
    """
    files = {f"{name}.c": MODULE.replace("NAME", name) for name in ("one", "two")}
    project = c_project(tmp_path / "demo", files={"setup.py": setup, **files})
    trace = tmp_path / "trace.json"
    report = kiln.json("build", project, "--backend=cpu", "--trace", trace, cwd=tmp_path)
    assert answer_of(report["outputs"][0], tmp_path / "x", "one") == 1
    assert answer_of(report["outputs"][0], tmp_path / "x", "two") == 2
    events = [e for e in json.loads(trace.read_text())["traceEvents"] if e["ph"] == "X"]
    last_link = max(event["ts"] for event in events)
    compiles = [event["ts"] for event in events if "two.c" in json.dumps(event)]
    assert compiles and min(compiles) < last_link - 2e6


def test_a_killed_build_resumes(kiln, build, tmp_path):
    wait = "\nimport os, time; print('compiled'); time.sleep(int(os.environ['WAIT']))"
    project = c_project(tmp_path / "demo")
    (project / "setup.py").write_text((project / "setup.py").read_text() + wait)
    command = [kiln.program, "build", project, "-v", "--backend=cpu", "--env", "WAIT=60"]
    with subprocess.Popen(
        command, env=kiln.env, cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        assert "compiled\n" in process.stderr
        process.send_signal(signal.SIGKILL)
    start = time.monotonic()
    assert build(project, "--env", "WAIT=0")["steps"]["run"] == 0
    assert time.monotonic() - start < 50


def test_failures_show_the_cause_and_leave_no_wheel(kiln, tmp_path):
    def failure(status, **files):
        project = c_project(tmp_path / next(iter(files)), files=files)
        return kiln("build", project, "--backend=cpu", cwd=tmp_path, status=status).stderr

    said = failure(1, **{"answer.c": "int answer(void) { return oops; }\n"})
    assert "answer.c:1:27: error" in said and "Traceback" not in said
    assert "does not declare" in failure(1, **{"setup.py": "import not_installed"})
    assert "pyproject.toml:2" in failure(2, **{"pyproject.toml": "[build-system]\nrequires = 3"})
    assert "answer" in failure(1, **{"answer.h": "#define answer renamed\n#define ANSWER 1\n"})
    assert not list(tmp_path.glob("dist/*"))


def test_a_plan_runs_and_downloads_nothing(kiln, tmp_path):
    project = c_project(tmp_path / "demo", before="raise SystemExit('the script ran')")
    assert kiln.json("plan", project)["build_backend"] == "setuptools.build_meta:__legacy__"
    assert kiln.json("plan", "demo==1.0", "--offline")["source_kind"] == "requirement"


def test_a_plan_reads_config_settings_as_a_build_would(kiln, tmp_path):
    project = c_project(tmp_path / "demo")
    settings = [f"--config-setting={word}" for word in ("a=1", "b=2", "a=3")]
    assert kiln.json("plan", project, *settings)["config_settings"] == {"a": ["1", "3"], "b": "2"}
    assert "'a' has no value" in kiln("plan", project, "--config-setting=a", status=2).stderr


def test_arch_replaces_a_hard_coded_list(warm_kiln, tmp_path):
    flags = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (75, 80, 86)]
    project = cuda_project(tmp_path / "demo", flags)
    result = warm_kiln(
        "build", project, "--json", env={"TORCH_CUDA_ARCH_LIST": "9.0"}, cwd=tmp_path
    )
    assert "7.5, 8.0, 8.6; compiling for 9.0" in result.stderr
    report = json.loads(result.stdout)
    assert warm_kiln.json("audit", report["outputs"][0])["gpu_archs"] == ["9.0"]
    assert recorded(report)["gpu_archs"] == ["9.0"]


def test_a_target_that_the_source_requires_is_kept(warm_kiln, tmp_path):
    hopper = '__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }\n'
    flags = ["-gencode", "arch=compute_90a,code=sm_90a"]
    project = cuda_project(tmp_path / "demo", flags, kernels={"hopper.cu": hopper})
    result = warm_kiln("build", project, "--json", "--arch", "8.0;9.0", cwd=tmp_path)
    assert "keeping 9.0a" in result.stderr
    assert recorded(json.loads(result.stdout))["gpu_archs"] == ["9.0a"]


def test_a_cuda_build_never_quietly_loses_its_kernels(warm_kiln, tmp_path):
    forced = cuda_project(tmp_path / "forced", condition="os.getenv('FORCE_CUDA') == '1'")
    report = warm_kiln.json("build", forced, "--arch", "9.0", cwd=tmp_path)
    assert recorded(report)["gpu_archs"] == ["9.0"]
    skipped = cuda_project(tmp_path / "skipped", condition="False")
    assert "GPU code" in warm_kiln("build", skipped, "--arch=9.0", cwd=tmp_path, status=1).stderr
    warm_kiln("build", skipped, "--backend=cpu", cwd=tmp_path)


def test_a_kernel_template_launched_from_another_file_gets_its_cure(warm_kiln, tmp_path):
    if "release 12" in subprocess.check_output(["nvcc", "--version"], text=True):
        pytest.skip("kernel templates have external linkage before CUDA 13")
    kernels = {
        "define.cu": """
            template <class T> __global__ void fill(T* out) { *out = 1; }
            template __global__ void fill<int>(int*);
        """,
        "launch.cu": """
            template <class T> __global__ void fill(T* out);
            extern "C" void launch(int* out) { fill<int><<<1, 1>>>(out); }
        """,
    }
    command = ["build", cuda_project(tmp_path / "demo", kernels=kernels), "--arch", "9.0"]
    cure = "NVCC_APPEND_FLAGS=-static-global-template-stub=false"
    assert cure in warm_kiln(*command, cwd=tmp_path, status=1).stderr
    warm_kiln(*command, "--env", cure, cwd=tmp_path)


def test_torchs_build_extension_works_without_declaring_torch(warm_kiln, tmp_path):
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        modules = [CUDAExtension(name, [name + ".cpp", "kernel.cu"]) for name in ("one", "two")]
        setup(name="demo", version="1.0", py_modules=[], ext_modules=modules,
              cmdclass={"build_ext": BuildExtension})
    """
    kernel = "__global__ void idle() {}\nint answer() { return 42; }\n"
    files = {f"{name}.cpp": MODULE.replace("NAME", name) for name in ("one", "two")}
    system = '[build-system]\nrequires = ["setuptools"]\n'
    files.update({"setup.py": setup, "kernel.cu": kernel, "pyproject.toml": system})
    ran = warm_kiln("build", write(tmp_path / "demo", files), "--arch=9.0", "--json", cwd=tmp_path)
    report = json.loads(ran.stdout)
    assert report["steps"]["fallback"] == 0, ran.stderr
    assert recorded(report)["gpu_archs"] == ["9.0"]


def test_a_wheel_that_compiles_its_kernels_with_nvrtc_is_not_refused(warm_kiln, tmp_path):
    answer = 'const char* wanted = "nvrtcCompileProgram"; int answer(void) { return 42; }'
    project = c_project(tmp_path / "demo", files={"kernel.cu": "", "answer.c": answer})
    command = ["build", project, "--arch", "9.0", "-o", tmp_path / "out"]
    assert "can compile kernels at run time" in warm_kiln(*command).stderr
    assert "no-gpu-code" in warm_kiln(*command, "--backend", "cuda", status=1).stderr
