"""What every kind of source gets from the passes that they share."""

import json
import zipfile

import pytest
from python_projects import pure_wheel, quick_project, write
from small_torch import MODULE


@pytest.fixture
def build(warm_kiln, small_torch, tmp_path):
    def run(source, *args, **options):
        common = ("--python", small_torch.root, "--backend=cpu")
        return warm_kiln("build", source, *common, *args, cwd=tmp_path, **options)

    return run


def test_derivations_that_do_not_need_each_other_run_side_by_side(build, tmp_path):
    """Each waits for the other to have started."""
    recipe = f"""{{ runCommand }}: let meet = me: other: runCommand me {{ }} ''
        touch {tmp_path}/${{me}}
        timeout 60 sh -c 'until test -e {tmp_path}/${{other}}; do sleep 0.02; done'
        echo ${{me}} > $out
      ''; in runCommand "both" {{ }} "cat ${{meet "a" "b"}} ${{meet "b" "a"}} > $out"
    """
    build(write(tmp_path / "recipe", {"default.nix": recipe}), "--sandbox=off", "-j2")
    assert (tmp_path / "dist/both/out").read_text() == "a\nb\n"


def test_a_recipe_that_loses_its_kernels_fails_and_its_report_says_why(warm_kiln, tmp_path):
    files = {"kernel.cu": "", "CMakeLists.txt": "add_library(demo kernel.cu)\n"}
    quick_project(tmp_path / "recipe/src", files=files)
    recipe = """{ buildPythonPackage }:
      buildPythonPackage { pname = "demo"; version = "1.0"; pyproject = true; src = ./src; }
    """
    command = ("build", write(tmp_path / "recipe", {"default.nix": recipe}), "--arch=9.0")
    said = warm_kiln(*command, "--report=report.html", cwd=tmp_path, status=1).stderr
    assert "no-gpu-code" in said and "no-gpu-code" in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.glob("dist/*.whl"))


def test_a_pure_wheel_is_refused_only_if_its_build_files_promise_kernels(warm_kiln, tmp_path):
    def said(name, files, *args, status=0):
        project = quick_project(tmp_path / name, files=files)
        return warm_kiln("build", project, "--arch=9.0", *args, cwd=tmp_path, status=status).stderr

    assert "warning" not in said("meant", {"examples/a.cu": ""}, "--backend=cuda")
    assert "no-gpu-code" in said("lost", {"a.cu": "", "setup.py": "CUDAExtension"}, status=1)
    for _ in range(2):  # The second is unchanged.
        assert "is pure Python" in said("skipped", {"setup.py": "ext_modules"})


def test_a_failure_shows_its_cause_in_the_users_own_files(build, tmp_path):
    files = {
        "native.cpp": MODULE + "#include <vendor/lib/a.h>\n",
        ".gitmodules": '[submodule "lib"]\n\tpath = vendor/lib\n',
    }
    project = quick_project(tmp_path / "demo", files=files)
    said = build(project, status=1).stderr
    assert f"{project}/native.cpp:" in said and "submodules are empty: vendor/lib" in said

    deep = "(print('the cause'), (lambda f: f(f, 0))(lambda f, n: f(f, 1) if n == 0 else 1 / 0))"
    said = build(quick_project(tmp_path / "deep", deep), status=1).stderr
    assert "the cause" in said and "ZeroDivisionError" in said and said.count("File ") == 1


def test_a_project_for_another_python_is_refused(warm_kiln, tmp_path):
    project = quick_project(tmp_path / "demo")
    with (project / "pyproject.toml").open("a") as settings:
        settings.write('[project]\nname = "demo"\nrequires-python = ">=3.99"\n')
    said = warm_kiln("build", project, "--backend=cpu", cwd=tmp_path, status=1).stderr
    assert "requires Python >=3.99" in said


def test_a_build_requirement_may_reach_its_code_through_a_pth_file(warm_kiln, tmp_path):
    pure_wheel(tmp_path / "links", "helper", "")
    with zipfile.ZipFile(next((tmp_path / "links").iterdir()), "a") as wheel:
        wheel.writestr("helper.pth", "aside\n")
        wheel.writestr("aside/hidden.py", "VALUE = 7")
    project = quick_project(tmp_path / "p", "__import__('hidden').VALUE", build_requires=["helper"])
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "links")}
    built = warm_kiln("build", project, "--json", "--backend=cpu", env=env, cwd=tmp_path)
    with zipfile.ZipFile(json.loads(built.stdout)["outputs"][0]) as wheel:
        assert wheel.read("demo.py") == b"VALUE = 7"
