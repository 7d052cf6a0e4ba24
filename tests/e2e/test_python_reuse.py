"""A wheel is reused only when the tree, git's state and all that its scripts read are the same."""

import hashlib
import json
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from python_projects import git, quick_project, write

DESCRIBE = 'subprocess.getoutput("git describe --tags --dirty")'


@pytest.fixture
def build(warm_kiln, small_torch, tmp_path):
    """Returns the VALUE that the wheel holds, and whether the scripts ran."""

    def run(source, *args, **options):
        common = ("--python", small_torch.root, "--backend=cpu", "--json", "-o", tmp_path / "dist")
        result = warm_kiln("build", source, *common, *args, **options)
        with zipfile.ZipFile(json.loads(result.stdout)["outputs"][0]) as wheel:
            value = wheel.read("demo.py").decode().removeprefix("VALUE = ")
        return json.loads(value), "is unchanged" not in result.stderr

    return run


def committed(folder, tag="1.0"):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "first")
    git(folder, "tag", tag)
    return folder


def test_an_empty_folder_counts(build, tmp_path):
    project = quick_project(tmp_path / "demo", 'os.path.isdir("vendor/x")')
    assert build(project) == (False, True)
    assert build(project) == (False, False)
    (project / "vendor/x").mkdir(parents=True)
    assert build(project) == (True, True)


def test_an_edit_between_the_key_and_the_copy_is_not_remembered(build, tmp_path):
    """Hashing the large file gives the edit time to land."""
    project = quick_project(tmp_path / "demo", 'open("a").read()', files={"a": "1"})
    with (project / "z").open("wb") as large:
        large.truncate(200 << 20)
    watch = f"""
        until ls -l /proc/[0-9]*/fd 2>/dev/null | grep -q '{project}/z$'; do sleep 0.005; done
        printf 2 > '{project}/a'
    """
    with subprocess.Popen(["timeout", "60", "sh", "-c", watch]) as editor:
        build(project)
        editor.terminate()
    (project / "a").write_text("1")
    assert build(project)[0] == "1"


@pytest.mark.parametrize("kind", ["checkout", "worktree", "subfolder"])
def test_git_answers_as_in_the_checkout_and_its_state_counts(build, tmp_path, kind):
    value = f'[{DESCRIBE}, subprocess.getoutput("git ls-files new")]'
    main = tmp_path / "main"
    project = quick_project(main / "python" if kind == "subfolder" else main, value)
    committed(main)
    if kind == "worktree":
        project = tmp_path / "linked"
        git(main, "worktree", "add", project)
    assert build(project) == (["1.0", ""], True)

    time.sleep(0.01)
    (project / "pyproject.toml").touch()
    git(project, "status")
    assert build(project) == (["1.0", ""], False)
    (project / "new").write_text("")
    assert build(project) == (["1.0", ""], True)
    git(project, "add", "new")
    assert build(project) == (["1.0-dirty", "new"], True)
    git(project, "commit", "-m", "second")
    git(project, "tag", "2.0")
    assert build(project) == (["2.0", "new"], True)


def test_a_new_tag_on_a_git_url_counts(build, tmp_path):
    project = committed(quick_project(tmp_path / "demo", DESCRIBE))
    git(project, "commit", "--allow-empty", "-m", "second")
    url = f"git+{project.as_uri()}"
    assert build(url)[0].startswith("1.0-1-")
    assert not build(url)[1]
    git(project, "tag", "2.0")
    assert build(url) == ("2.0", True)


@pytest.mark.parametrize("name", ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])
def test_every_hash_on_a_url_is_checked(build, warm_kiln, tmp_path, name):
    quick_project(tmp_path / "demo-1.0", "1")
    sdist = Path(shutil.make_archive(tmp_path / "demo-1.0", "gztar", tmp_path, "demo-1.0"))
    right = f"{name}={hashlib.new(name, sdist.read_bytes()).hexdigest()}"
    assert build(f"{sdist.as_uri()}#egg=demo&{right}")[0] == 1
    said = warm_kiln("build", f"{sdist.as_uri()}#{right}&{name}=00", cwd=tmp_path, status=2).stderr
    assert f"does not have the {name} hash" in said


def test_a_project_sees_the_rest_of_its_checkout(build, tmp_path):
    write(tmp_path / "repo", {"src/value": "1"})
    project = quick_project(tmp_path / "repo/bindings/python", 'open("../../src/value").read()')
    git(tmp_path / "repo", "init")
    assert build(project) == ("1", True)
    assert build(project) == ("1", False)
    write(tmp_path / "repo", {"src/value": "2"})
    assert build(project) == ("2", True)


def test_ignored_code_is_copied_and_ignored_data_is_linked(build, tmp_path):
    value = '[os.path.islink("runs"), open("made/a.h").read(), open("tables/t").read()]'
    files = {
        ".gitignore": "runs\nmade\ntables\n",
        "runs/log": "1",
        "made/a.h": "1",
        "tables/t": "1",
    }
    project = quick_project(tmp_path / "demo", value, files=files)
    git(project, "init")
    assert build(project) == ([True, "1", "1"], True)
    write(project, {"runs/log": "2"})
    assert build(project) == ([True, "1", "1"], False)
    write(project, {"made/a.h": "2"})
    assert build(project) == ([True, "2", "1"], True)
    write(project, {"tables/t": "2"})
    assert build(project) == ([True, "2", "2"], True)


def test_exclude_leaves_things_out(build, tmp_path):
    files = {"torchkiln.toml": 'exclude = ["*.pt"]', "a/b.pt": "", "a/c/d": "", "c/e": ""}
    project = quick_project(tmp_path / "demo", 'os.listdir("a") + os.listdir("c")', files=files)
    assert build(project, "--exclude", "a/c/") == (["e"], True)
    write(project, {"a/b.pt": "trained"})
    assert build(project, "--exclude", "a/c/") == (["e"], False)


@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.parametrize(
    "value",
    [
        'open(DEP + "/v.h").read()',
        'subprocess.getoutput(f"cat {DEP}/v.h")',
        'subprocess.getoutput(f"echo V | gcc -E -P -include {DEP}/v.h -")',
        "str(sorted(os.listdir(DEP)))",
        'os.path.exists(DEP + "/new")',
    ],
)
def test_what_a_script_reads_outside_its_tree_counts(build, tmp_path, value, sandbox):
    outside = write(tmp_path / "outside", {"v.h": "#define V 1\n"})
    project = quick_project(tmp_path / "demo", value.replace("DEP", "os.environ['DEP_DIR']"))
    args = (project, "--env", f"DEP_DIR={outside}", "--sandbox", sandbox)
    first, _ = build(*args)
    assert build(*args) == (first, False)
    write(outside, {"v.h": "#define V 2\n", "new": ""})
    assert build(*args)[0] != first


def test_a_script_that_cannot_be_watched_is_always_run(build, tmp_path):
    tool = write(tmp_path / "tools", {"static.c": "int main(void) { return 0; }\n"}) / "static"
    subprocess.run(["gcc", "-static", tool.with_suffix(".c"), "-o", tool], check=True)
    project = quick_project(tmp_path / "demo", f"subprocess.call([{str(tool)!r}])")
    for _ in range(2):
        assert build(project, "--env", f"TOOL_DIR={tool.parent}") == (0, True)


def test_a_header_behind_a_link_that_a_script_made_counts(build, tmp_path):
    outside = write(tmp_path / "outside", {"v.h": "int v = 1;\n"})
    files = {"native.cpp": '#include "linked/v.h"\n'}
    project = quick_project(
        tmp_path / "demo", f"os.symlink({str(outside)!r}, 'linked')", files=files
    )
    assert build(project, "--env", f"DEP_DIR={outside}")[1]
    write(outside, {"v.h": "int v = 2;\n"})
    assert build(project, "--env", f"DEP_DIR={outside}")[1]
