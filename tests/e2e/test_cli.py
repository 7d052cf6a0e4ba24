"""The program as a newcomer meets it: installing, help, completion and mistakes."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import servers
from conftest import PROGRAM, ROOT
from tiny_kernel import write_kernel

ON_PATH = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}


def completions(kiln, *words):
    return kiln("completion", "--", *words).stdout.split()


def test_the_version_is_the_packages(kiln):
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)[1]
    assert kiln("--version").stdout == f"torchkiln {version}\n"


def test_every_command_has_an_example_and_every_option_is_documented(kiln):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = [[name] for name in completions(kiln, "")]
    commands += [["cache", name] for name in completions(kiln, "cache", "")]
    assert ["build"] in commands and ["cache", "trim"] in commands
    for command in commands:
        assert re.search(r"Example:\s.*torchkiln", kiln(*command, "--help").stdout), command
        for option in completions(kiln, *command, "--"):
            assert option in manual, (command, option)


def test_help_groups_the_options_and_hides_the_worker(kiln):
    assert "worker" not in kiln("--help").stdout + " ".join(completions(kiln, ""))
    assert "FOLDER" in kiln("worker", "--help").stdout
    groups = dict(re.findall(r"^(\w.*):\n((?: .*\n)+)", kiln("build", "--help").stdout, re.M))
    assert "--arch" in groups["What to build for"] and "--slurm-time" in groups["Clusters"]
    assert len(re.findall(r"^  -", groups["Options"], re.M)) < 10


def test_a_quiet_build_prints_its_result_alone_and_clear_forgets_it(kiln, tmp_path):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    build = ["build", write_kernel(tmp_path / "k"), "--backend=cpu", "--python", version]
    result = kiln(*build, "-q", cwd=tmp_path)
    assert result.stderr == "" and os.path.isdir(result.stdout.strip())
    assert kiln.json(*build, cwd=tmp_path)["steps"]["run"] == 0
    assert "; 0 are left" in kiln("cache", "clear").stdout
    assert kiln.json(*build, cwd=tmp_path)["steps"]["cached"] == 0


def test_a_mistyped_word_gets_a_suggestion(kiln):
    assert "did you mean 'build'?" in kiln("biuld", ".", status=2).stderr
    assert "did you mean '--arch'?" in kiln("build", ".", "--arhc=9.0", status=2).stderr


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("", "choose from build, rebuild, "),
        ("cache", "choose from info, verify, trim, clear"),
        ("cache purge", "torchkiln cache clear"),
        ("install demo", "build PACKAGE --install"),
        ("uv build", "torchkiln run --"),
        ("-q build demo", "write `torchkiln build` first"),
        ("build demo --no-build-isolation", "leave it out"),
        ("build demo --index-url=links", "PIP_INDEX_URL"),
        ("build demo -x", "see `torchkiln build --help`"),
        ("build requirements.txt", "write -r requirements.txt"),
        ("build demo absent.txt", "write -r absent.txt"),
    ],
)
def test_a_habit_from_pip_is_told_what_to_type(kiln, tmp_path, words, hint):
    (tmp_path / "requirements.txt").write_text("demo\n")
    assert hint in kiln(*words.split(), cwd=tmp_path, status=2).stderr.partition("hint:")[2]


def test_help_is_also_a_command(kiln):
    for command in ([], ["build"], ["cache", "trim"]):
        assert kiln("help", *command).stdout == kiln(*command, "--help").stdout


def test_a_python_version_means_the_venv_here_if_that_has_it(kiln, small_torch, tmp_path):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    (tmp_path / ".venv").symlink_to(small_torch.root)
    plan = ["plan", write_kernel(tmp_path / "k"), "--backend=cpu", "--python"]
    where = {"env": {"VIRTUAL_ENV": "", "CONDA_PREFIX": ""}, "cwd": tmp_path}
    assert str(tmp_path / ".venv") in str(kiln.json(*plan, version, **where)["python"])

    (tmp_path / "python3.98").symlink_to(shutil.which("false"))  # As pyenv's shims can be.
    where["env"]["PATH"] = f"{tmp_path}:{kiln.env['PATH']}"
    assert "--python-version 3.98" in kiln(*plan, "3.98", status=2, **where).stderr


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["d"], ["doctor"]),
        (["cache", ""], ["info", "verify", "trim", "clear"]),
        (["cache", "trim", "--m"], ["--max-size"]),
        (["build", "--backend", "c"], ["cuda", "cpu"]),
        (["build", "--sandbox", "=", "r"], ["require"]),
        (["build", "-o", "plan", "--no-p"], ["--no-prune"]),
        (["completion", "z"], ["zsh"]),
        (["build", ""], []),
        (["build", "--python", ""], []),
        (["run", "--", "pip", "--"], []),
    ],
)
def test_completion_follows_the_command_line(kiln, words, expected):
    assert completions(kiln, *words) == expected


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(torchkiln completion bash)"; COMP_WORDS=(torchkiln cache ""); COMP_CWORD=2\n'
            '_torchkiln; echo "${COMPREPLY[@]}"',
        ),
        (
            "zsh",
            "compdef() { :; }; compadd() { print ${(P)2}; }\n"
            'eval "$(torchkiln completion zsh)"; words=(torchkiln cache ""); CURRENT=3; _torchkiln',
        ),
        ("fish", "torchkiln completion fish | source; complete -C 'torchkiln cache '"),
    ],
)
def test_each_shell_runs_its_script(shell, script, tmp_path_factory):
    env = {**ON_PATH, "HOME": str(tmp_path_factory.mktemp("home"))}
    command = [servers.program(shell), "-c", script]
    said = subprocess.check_output(
        command, env=env, cwd=tmp_path_factory.mktemp("empty"), text=True
    )
    assert sorted(said.split()) == ["clear", "info", "trim", "verify"]


@pytest.mark.parametrize(
    ("settings", "options", "named"),
    [
        ("jobs = 5000", [], "torchkiln.toml:1: jobs"),
        ('memory = "100"', [], "torchkiln.toml:1: memory"),
        ('backend = "gpu"', [], "torchkiln.toml:1: backend"),
        ("", ["--backend", "cpu,cdua"], "'cdua' is not a backend"),
        ("", ["--sandbox", "bogus"], "'bogus' is not a mode"),
        ("", ["--python", "3.99"], "--python-version 3.99"),
        ("", ["--install"], "--install does not apply"),
    ],
)
def test_a_bad_value_is_named_before_any_work(warm_kiln, tmp_path, settings, options, named):
    project = write_kernel(tmp_path, {"torchkiln.toml": settings})
    assert named in warm_kiln("build", project, *options, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("build.toml", [], "4.0 MiB"),
        ("pyproject.toml", [], "4.0 MiB"),
        ("default.nix", [], "8.0 MiB"),
        ("big.patch", ["--patch", "big.patch"], "64 MiB"),
    ],
)
def test_a_file_past_its_limit_is_refused_unread(warm_kiln, tmp_path, name, options, limit):
    if options:
        (tmp_path / "setup.py").touch()
    with open(tmp_path / name, "wb") as file:
        file.truncate(100 << 20)
    said = warm_kiln("build", ".", "--backend=cpu", *options, cwd=tmp_path, status=2).stderr
    assert f"{name} is larger than" in said and limit in said


def test_a_result_that_cannot_be_printed_is_a_failure(kiln):
    with open("/dev/full", "w") as full:
        result = subprocess.run([kiln.program, "cache", "info"], stdout=full, env=kiln.env)
    assert result.returncode == 1


def test_doctor_uses_the_python_of_the_settings(kiln, small_torch, tmp_path):
    (tmp_path / "torchkiln.toml").write_text(f'python = "{small_torch.root}"\n')
    said = kiln(
        "doctor", "pytest", env={"VIRTUAL_ENV": "", "CONDA_PREFIX": ""}, cwd=tmp_path, status=1
    )
    assert str(small_torch.root) in said.stdout


def test_programs_that_the_wheel_requires_are_found_beside_it(kiln, tmp_path):
    (tmp_path / "bin").mkdir()
    kiln.program = shutil.copy(PROGRAM, tmp_path / "bin")
    (tmp_path / "bin/uv").symlink_to(shutil.which("echo"))
    assert kiln("run", "--", "uv", "beside", env={"PATH": "/usr/bin:/bin"}).stdout == "beside\n"
    assert kiln("run", "--", "uv", "--version").stdout.startswith("uv ")


def test_cmake_installs_a_program_that_needs_no_checkout(kiln, tmp_path):
    if not (PROGRAM.parent / "cmake_install.cmake").exists():
        pytest.skip("the program under test is not in a CMake build folder")
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", PROGRAM.parent, "--prefix", prefix], check=True)
    assert (prefix / "share/bash-completion/completions/torchkiln").exists()
    kiln.program = prefix / "bin/torchkiln"
    result = kiln.json("build", write_kernel(tmp_path / "k"), "--backend", "cpu", cwd=tmp_path)
    assert result["steps"]["run"] > 0
