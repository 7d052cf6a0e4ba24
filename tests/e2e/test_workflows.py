"""The release workflow and the GitHub Action, as far as they can be checked without GitHub."""

import shutil
import subprocess

import servers
import yaml
from conftest import ROOT


def actionlint(folder):
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    subprocess.run([servers.program("actionlint")], cwd=folder, check=True)


def test_the_release_workflow_passes_actionlint(tmp_path):
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    shutil.copy(ROOT / "action.yml", tmp_path)
    actionlint(tmp_path)


def test_the_steps_of_the_action_pass_actionlint(tmp_path):
    """It reads only an action's inputs, so the steps are given to it as a reusable workflow."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {**fields, "type": "string"} for name, fields in action["inputs"].items()}
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"action": {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}},
    }
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/action.yml").write_text(yaml.safe_dump(workflow))
    actionlint(tmp_path)
