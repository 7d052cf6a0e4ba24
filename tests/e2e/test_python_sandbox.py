"""What a project's build scripts can and cannot do. Every target here is the test's own."""

import json
import os
import shutil
import socket
import subprocess
import tempfile

import pytest
from conftest import ROOT
from python_projects import c_project, write


def has_sandbox():
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return shutil.which("bwrap") and subprocess.run(command, capture_output=True).returncode == 0


confined = pytest.mark.skipif(not has_sandbox(), reason="bubblewrap cannot make a sandbox here")


@pytest.fixture
def attempt(kiln, tmp_path):
    """Builds a project whose setup.py tries each statement, and returns the ones that worked."""

    def run(statements, *args, env=None):
        before = f"""
            import json, os, socket, subprocess
            worked = []
            for statement in {statements!r}:
                try:
                    exec(statement)
                    worked.append(statement)
                except Exception:
                    pass
            print("worked:", json.dumps(worked))
        """
        project = c_project(tmp_path / "demo", before)
        said = kiln("build", project, "-v", "--backend=cpu", *args, env=env, cwd=tmp_path).stderr
        return json.loads(said.split("worked: ")[1].splitlines()[0])

    return run


@confined
def test_a_script_writes_only_in_its_own_folders(attempt, kiln, tmp_path):
    shown = write(tmp_path / "shown", {"file": "as it was"})
    allowed = [f"open({path}, 'w')" for path in ("'here'", "os.path.expanduser('~/there')")]
    allowed.append(f"open('{shown}/file').read()")
    outside = [shown / "new", tmp_path / "demo" / "new", kiln.store / "new"]
    forbidden = [f"open('{shown}/file', 'w')"]
    for path in outside:
        forbidden.append(f"open('{path}', 'w')")
        # Nor by way of the engine, as an object or as a side effect of a step.
        forbidden.append(f"subprocess.run(['gcc', '-c', 'answer.c', '-o', '{path}'], check=True)")
        forbidden.append(f"subprocess.run(['gcc', '-c', 'answer.c', '-Wa,-al={path}'], check=True)")
    worked = attempt(allowed + forbidden, "--env", f"SHOWN={shown}")
    assert worked[: len(allowed)] == allowed
    assert (shown / "file").read_text() == "as it was"
    assert not any(path.exists() for path in outside)


@confined
def test_a_script_sees_neither_the_home_folder_nor_credentials(attempt, tmp_path):
    home = write(tmp_path / "home", {"private.h": "int private_value = 1;\n", "flags": "-DV=1"})
    compile_it = f"['gcc', '-c', 'answer.c', '-include', '{home}/private.h']"
    statements = [
        f"open('{home}/private.h')",
        f"subprocess.run({compile_it}, check=True)",
        f"subprocess.run(['gcc', '-c', 'answer.c', '@{home}/flags'], check=True)",
        f"os.symlink('{home}', 'link'); assert not os.system('gcc -c answer.c @link/flags')",
        "os.environ['MY_TOKEN']",
        "os.environ['GIVEN_TOKEN']",
    ]
    env = {"HOME": str(home), "MY_TOKEN": "made up"}
    assert attempt(statements, "--env", "GIVEN_TOKEN=made up", env=env) == statements[-1:]
    assert attempt(statements, "--sandbox=off", env=env) == statements[:4]


@confined
def test_a_script_reaches_a_local_server_only_when_allowed(attempt):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = [f"socket.create_connection({server.getsockname()}, 5)"]
        assert attempt(connect) == []
        assert attempt(connect, "--allow-network") == connect
        assert attempt(connect, "--allow-network") == connect  # And the wheel is not reused.


@confined
def test_a_script_cannot_reach_a_unix_socket_in_a_visible_folder(attempt):
    with tempfile.TemporaryDirectory(dir=ROOT) as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        server.listen()
        connect = [f"socket.socket(socket.AF_UNIX).connect({server.getsockname()!r})"]
        assert attempt(connect) == []
        assert attempt(connect, "--sandbox=off") == connect


@confined
def test_the_import_check_is_confined(kiln, tmp_path):
    mark = tmp_path / "mark"
    source = f"""
        #include <stdio.h>
        __attribute__((constructor)) static void leave_mark(void) {{ fopen("{mark}", "w"); }}
        int answer(void) {{ return 42; }}
    """
    project = c_project(tmp_path / "demo", files={"answer.c": source})
    kiln("build", project, "--backend=cpu", cwd=tmp_path)
    assert not mark.exists()
    write(project, {"answer.c": source.replace("42", "43")})  # A passed check is not repeated.
    kiln("build", project, "--backend=cpu", "--sandbox=off", cwd=tmp_path)
    assert mark.exists()


def test_without_namespaces_it_says_so_once_or_refuses(kiln, tmp_path):
    refusal = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n"
    (write(tmp_path / "bin", {"bwrap": refusal}) / "bwrap").chmod(0o755)
    env = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{kiln.env['PATH']}"}
    command = ["build", c_project(tmp_path / "demo"), "--backend=cpu"]
    assert kiln(*command, env=env, cwd=tmp_path).stderr.count("No permissions") == 1
    said = kiln(*command, "--sandbox=require", env=env, cwd=tmp_path, status=1).stderr
    assert "--sandbox=require" in said
    kiln(*command, "--sandbox=required", env=env, cwd=tmp_path, status=2)


def test_the_withheld_variables_are_the_documented_ones():
    listed = (ROOT / "src/project/data/withheld.txt").read_text().splitlines()
    page = (ROOT / "docs/security.md").read_text()
    assert [line for line in listed if not line.startswith("#") and line not in page] == []
