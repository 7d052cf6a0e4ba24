"""A quick seeded slice of `make campaign`."""

import re
import subprocess
import sys

import pytest
from conftest import PROGRAM, ROOT


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    output = tmp_path_factory.mktemp("campaign")

    def run(*words):
        command = [sys.executable, ROOT / "campaign" / "run.py", "--compilers", "g++", *words]
        command += ["--build", PROGRAM.parent, "--output", output]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_generated_programs_have_the_same_code_pruned(campaign):
    report = campaign("invented=1000", "over-libstdc++=6", "over-c10=2")
    assert report.count(" 0 different") == 3
    assert int(re.match(r"invented: (\d+) deep", report)[1]) > 850


def test_the_generated_programs_find_a_planted_fault(campaign):
    report = campaign("faults=2000", "--fault", "using-declaration-is-hidden")
    assert re.search("caught by .* differs", report)


def test_every_fault_still_fits_the_pruner():
    check = "import faults; print(len([faults.planted(name) for name in faults.FAULTS]))"
    count = subprocess.check_output([sys.executable, "-B", "-c", check], cwd=ROOT / "campaign")
    assert int(count) >= 20
