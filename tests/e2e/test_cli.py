"""The program as a newcomer meets it: installing, help and completion."""

import os
import re
import subprocess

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


def test_a_mistyped_word_gets_a_suggestion(kiln):
    assert "did you mean 'build'?" in kiln("biuld", ".", status=2).stderr
    assert "did you mean '--arch'?" in kiln("build", ".", "--arhc=9.0", status=2).stderr


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["d"], ["doctor"]),
        (["cache", ""], ["info", "verify", "trim"]),
        (["cache", "trim", "--m"], ["--max-size"]),
        (["build", "--backend", "c"], ["cuda", "cpu"]),
        (["build", "--sandbox", "=", "r"], ["require"]),
        (["build", "-o", "plan", "--no"], ["--no-prune"]),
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
    assert sorted(said.split()) == ["info", "trim", "verify"]


def test_cmake_installs_a_program_that_needs_no_checkout(kiln, tmp_path):
    if not (PROGRAM.parent / "cmake_install.cmake").exists():
        pytest.skip("the program under test is not in a CMake build folder")
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", PROGRAM.parent, "--prefix", prefix], check=True)
    assert (prefix / "share/bash-completion/completions/torchkiln").exists()
    kiln.program = prefix / "bin/torchkiln"
    result = kiln.json("build", write_kernel(tmp_path / "k"), "--backend", "cpu", cwd=tmp_path)
    assert result["steps"]["run"] > 0
