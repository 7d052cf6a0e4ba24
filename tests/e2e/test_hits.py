"""What a warm build costs must not grow with its sources times their headers."""

import importlib
import sys

import pytest
from conftest import ROOT


@pytest.fixture
def hits(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("hits")


def test_a_warm_build_examines_each_header_once(warm_kiln, hits, tmp_path):
    hits.write_project(tmp_path / "project", sources=12, headers=5)
    command = [warm_kiln.program, "build", ".", "--python", sys.executable, "--ops-id", "test"]
    calls = hits.calls_for_headers(command, tmp_path / "project", warm_kiln.env)
    assert sum(calls.values()) == 1, calls


def test_calls_from_another_build_system_share_their_looks(kiln, hits, tmp_path):
    hits.write_project(tmp_path / "project", sources=12, headers=5)
    command = [kiln.program, "run", "--", "ninja"]
    calls = hits.calls_for_headers(command, tmp_path / "project", kiln.env)
    # The first call's own look, and then two to watch the file and one more look.
    assert 1 <= sum(calls.values()) <= 4, calls
