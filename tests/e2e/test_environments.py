"""Many packages at once: `build -r`, several SOURCEs, --install, and `rebuild`."""

import hashlib
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from python_projects import git, pure_wheel, write


def test_a_requirements_file_is_built_in_order_and_installed(place):
    pure_wheel(place.links, "plain", "VALUE = 1", version="1.0")
    pure_wheel(place.links, "plain", "VALUE = 2", version="2.0")
    place.sdist("base", "20", native=True, requires=["plain", "torch"])
    place.sdist("top", "__import__('base').VALUE + 1", build_requires=["base"], requires=["base"])
    place.project("local", "__import__('top').VALUE + 1")  # It does not declare that.
    text = "\ufefftop\r\n-c limits.txt\r\n./local-1.0\r\nabsent; os_name == 'nt'\r\ntorch\r\n"
    write(place.folder, {"requirements.txt": text, "limits.txt": "plain<2\n"})

    expected = {"base": "built", "top": "built", "local": "built", "plain": "ready"}
    assert place("build", "-r", "requirements.txt", "--install") == expected
    assert sorted(map(Path, place.report["outputs"])) == sorted((place.folder / "dist").iterdir())
    assert len(place.report["outputs"]) == 4
    assert [place.value(name) for name in ("plain", "top", "local")] == ["1", "21", "22"]
    assert place.loads("base")
    assert not list(place.torch.site.glob("top-*/direct_url.json"))


def test_a_ready_wheel_is_taken_only_where_it_fits(place):
    for name, function in (("fits", "answer"), ("stale", "removed"), ("alone", "removed")):
        place.native_wheel(name, function)
    for name in ("fits", "stale"):
        place.sdist(name, native=True)
    pure_wheel(place.links, "alone", "", version="0.9")
    expected = {"fits": "ready", "stale": "built", "alone": "failed"}
    assert place("build", "fits", "stale", "alone", status=1) == expected
    assert "alone-1.0" in place.said and "there is no sdist" in place.said


def test_one_failure_loses_no_other_package(place):
    place.sdist("good")
    place.sdist("bad", "1 / 0")
    place.sdist("user", requires=["bad"])
    pure_wheel(place.links, "picky", "", requires=["old<1"])
    pure_wheel(place.links, "old", "")
    outcome = place("build", "good", "user", "nowhere", "picky", "--install", status=1)
    failed = {"bad": "failed", "nowhere": "failed", "old": "failed"}
    assert outcome == {"good": "built", "user": "built", "picky": "ready", **failed}
    assert "ZeroDivisionError" in place.said and "picky needs old<1" in place.said
    assert [place.value(name) for name in ("good", "user")] == ["1", ""]


def test_install_of_one_source_builds_its_dependencies_or_fails(place):
    top = place.project("top", requires=["base"])
    before = place.snapshot()
    assert place("build", top, "--install", status=1)["base"] == "failed"
    assert place.snapshot() == before
    place.sdist("base", native=True)
    assert place("build", top, "--install") == {"top": "built", "base": "built"}
    assert place.loads("base")


def test_an_install_that_fails_leaves_the_environment_as_it_was(place):
    pure_wheel(place.links, "first", "VALUE = 1")
    place.uv_install(next(place.links.iterdir()))
    pure_wheel(place.links, "first", "VALUE = 2", version="2.0")
    for name in ("added", "blocked"):
        pure_wheel(place.links, name, "")
    with zipfile.ZipFile(place.links / "blocked-1.0-py3-none-any.whl", "a") as wheel:
        wheel.writestr("in_the_way/file", "")
        wheel.writestr("blocked-1.0.data/no-such-place/file", "")
    before = place.snapshot()
    place("build", "first>1", "added", "blocked", "--install", status=1)
    assert "the environment is as it was" in place.said
    assert place.snapshot() == before


def test_hashes_and_index_options_in_the_file_count(place):
    pure_wheel(place.folder / "sub/more", "plain", "")
    digest = hashlib.sha256(next((place.folder / "sub/more").iterdir()).read_bytes()).hexdigest()
    for stated, status, outcome in ((digest, 0, "ready"), ("0" * 64, 1, "failed")):
        text = f"--find-links more\nplain==1.0 \\\n  --hash=sha256:{stated}\n"
        write(place.folder, {"sub/r.txt": text})
        assert place("build", "-r", "sub/r.txt", status=status) == {"plain": outcome}


def test_bad_input_is_refused_with_its_place(place):
    write(place.folder, {"typo.txt": "plain\nplain=1\n", "torch.txt": "torch==2.12.0\n"})
    for file, cause in (("typo", "typo.txt:2"), ("torch", "never replaced"), ("none", "none.txt")):
        place("build", "-r", f"{file}.txt", status=2)
        assert cause in place.said


def test_a_uv_project_follows_its_lock_into_its_own_venv(place):
    pure_wheel(place.links, "plain", "VALUE = 1")
    settings = '[project]\nname = "app"\nversion = "1"\ndependencies = ["plain"]\n'
    write(place.folder, {"pyproject.toml": settings + "[tool.uv]\nno-index = true\n"})
    lock = [Path(sys.executable).with_name("uv"), "lock", "--no-cache", "-f", "links"]
    subprocess.run(lock, cwd=place.folder, check=True, capture_output=True)
    pure_wheel(place.links, "plain", "VALUE = 2", version="2.0")
    env = {**place.env, "VIRTUAL_ENV": "", "CONDA_PREFIX": ""}
    place.kiln("build", "-r", "uv.lock", "--install", env=env, cwd=place.folder)
    assert place.value("plain") == "1"


def test_rebuild_mends_what_a_new_torch_broke(place):
    place.sdist("indexed", native=True)
    local = place.project("local", "os.environ['FLAVOUR']", native=True)
    repository = place.project("cloned", "'first'", native=True)
    for step in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(repository, *step)
    secrets = ("--env", "MY_TOKEN=hidden", "--env", "MIRROR=https://me:hidden@localhost/a?t=hidden")
    place("build", local, "--env", "FLAVOUR=mint", *secrets)
    (wheel,) = place.report["outputs"]
    with zipfile.ZipFile(wheel) as archive:
        record = archive.read("local-1.0.dist-info/torchkiln.json").decode()
    assert "mint" in record and "hidden" not in record and str(local) not in record
    place.uv_install(wheel)
    place.uv_install("--no-build-isolation", "-f", place.links, "indexed")
    place.uv_install("--no-build-isolation", f"git+{repository.as_uri()}")
    place.project("cloned", "'second'", native=True)
    git(repository, "commit", "-am", "second")
    names = ("cloned", "indexed", "local")
    assert place("rebuild") == {}
    assert place("rebuild", "Local") == {} and "Local fits; " in place.said

    place.set_torch("2.12.0", "renamed")
    assert not any(map(place.loads, names))
    before = place.snapshot()
    assert place("rebuild", "--dry-run") == dict.fromkeys(names, "unfit")
    assert place.snapshot() == before
    place("doctor", status=1)
    reported = [f["file"] for f in place.report["findings"] if f["code"] == "needs-rebuild"]
    assert reported == [f"{name} 1.0" for name in names]

    assert place("rebuild") == dict.fromkeys(names, "built")
    assert all(map(place.loads, names))
    assert [place.value(name) for name in names] == ["first", "1", "mint"]
    assert place("rebuild") == {}

    place.set_torch("2.13.0", "renamed")  # No symbol shows this one.
    shutil.rmtree(local)
    assert place("rebuild", status=1) == {"cloned": "built", "indexed": "built", "local": "failed"}


def test_rebuild_takes_the_publishers_wheel_for_the_new_torch(place, kiln):
    project = place.project("farmed", native=True)
    place("build", project, "--label", "-o", place.links)
    place.uv_install("-f", place.links, "farmed")
    pure_wheel(place.links, "farmed", "VALUE = 'a namesake'")
    place.set_torch("2.12.0", "renamed")
    publisher, place.kiln = place.kiln, kiln  # Whose store does not know the source.
    assert place("rebuild", status=1) == {"farmed": "failed"}
    assert "no index has a labelled wheel" in place.said

    publisher("build", project, "--label", "-o", place.links, "--python", place.torch.root)
    assert place("rebuild") == {"farmed": "ready"}
    assert place.loads("farmed") and list(place.torch.site.glob("farmed-1.0+cputorch2.12.*"))


def test_a_read_only_environment_installs_into_the_users_folder(place):
    pure_wheel(place.links, "plain", "VALUE = 1")
    root, user = place.torch.root, place.folder / "user"
    settings = root / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
    write(place.torch.site, {"pip.pth": sysconfig.get_path("purelib")})
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", root, root]
    build = [place.kiln.program, "build", "-r", "-", "--install", "--python", root]
    env = {**place.kiln.env, **place.env, "PYTHONUSERBASE": str(user)}
    subprocess.run([*read_only, *build], input=b"plain", env=env, cwd=place.folder, check=True)
    (installed,) = user.glob("lib/*/site-packages/plain-1.0.dist-info")
    assert not (installed / "direct_url.json").exists()
