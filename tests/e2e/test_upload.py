"""`upload`, with the real huggingface_hub and a mock of the Hub on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from mock_hub import mock_hub
from tiny_kernel import BUILD_TOML, contents, write_kernel

WITH_REPO = BUILD_TOML.replace("[torch]", '[general.hub]\nrepo-id = "team/tiny-op"\n\n[torch]')
NEEDS_GLIBC_2_33 = """\
#include <malloc.h>
extern "C" int answer() { return mallinfo2().arena < 0; }
"""
LOAD = """\
import kernels
print(kernels.get_kernel("team/tiny-op", version=2, backend="cpu", trust_remote_code=True).answer())
"""


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "hf") as server:
        yield server


def test_variants_reach_their_branch_and_the_hubs_client_loads_them(warm_kiln, hub, tmp_path):
    project = write_kernel(tmp_path / "kernel", {"build.toml": WITH_REPO})
    built = warm_kiln("build", ".", "--backend=cpu", cwd=project)
    assert "the Hub would refuse" not in built.stderr
    variant = Path(built.stdout.strip())
    wanted = {f"build/{variant.name}/{name}": data for name, data in contents(variant).items()}

    def upload(*options, **more):
        return warm_kiln.json("upload", *options, cwd=project, env=hub.env, **more)

    first = upload("--private")
    assert first["url"] == f"{hub.url}/kernels/team/tiny-op/tree/v2" and first["changed"]
    assert hub.created["team/tiny-op"]["visibility"] == "private"
    branches = hub.repos["team/tiny-op"]
    assert branches == {"main": {}, "v2": wanted}
    env = {**os.environ, **hub.env}
    assert subprocess.check_output([sys.executable, "-c", LOAD], env=env, text=True) == "42\n"

    assert not upload()["changed"] and hub.commits == 1
    other = {"build/torch210-cxx11-cpu-aarch64-linux/__init__.py": b"another job's"}
    branches["v2"].update({**other, f"build/{variant.name}/old.py": b"stale"})
    upload("dist")
    assert branches["v2"] == {**wanted, **other}
    branches["main"] = dict(other)
    upload("--branch", "next")
    assert branches["next"] == wanted

    said = warm_kiln("upload", cwd=project, env={**hub.env, "HF_TOKEN": "hf_wrong"}, status=1)
    assert "hf auth login" in said.stderr and "hf_wrong" not in said.stderr
    (variant / "__init__.py").write_text("# edited\n")
    assert "has changed" in warm_kiln("upload", cwd=project, env=hub.env, status=1).stderr


def test_a_variant_that_the_hub_would_refuse_says_so_and_stays_here(warm_kiln, hub, tmp_path):
    project = write_kernel(tmp_path / "kernel", {"csrc/answer.cpp": NEEDS_GLIBC_2_33})
    for _ in ("checked", "remembered"):
        said = warm_kiln("build", ".", "--backend=cpu", cwd=project).stderr
        assert "the Hub would refuse" in said and "--portable" in said
    assert "--repo-id" in warm_kiln("upload", cwd=project, env=hub.env, status=2).stderr
    upload = ["upload", project / "dist", "--repo-id", "team/own"]
    said = warm_kiln(*upload, env=hub.env, status=1).stderr
    assert "mallinfo2" in said and "--portable" in said and not hub.repos
    warm_kiln(*upload, "--any-abi", env=hub.env)
    assert hub.repos["team/own"]["v2"]
