"""Commits variants to a kernel repository. The request is JSON on stdin: see upload.cpp."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

HINTS = {
    401: "log in with `hf auth login`, or set HF_TOKEN to a token that can write",
    403: "the token must be able to write, and the Hub must have approved the account for kernels",
}


def local_files(variants: list[Path]) -> dict[str, Path]:
    """By their paths in the repository."""
    return {
        f"build/{file.relative_to(variant.parent).as_posix()}": file
        for variant in variants
        for file in sorted(variant.rglob("*"))
        if file.is_file() and file.suffix != ".pyc"
    }


def upload(request: dict[str, Any]) -> dict[str, Any]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api = HfApi(library_name="torchkiln")
    url = api.create_repo(
        request["repo_id"], repo_type="kernel", private=request["private"], exist_ok=True
    )
    repo: dict[str, Any] = {"repo_id": url.repo_id, "repo_type": "kernel"}
    branch = request["branch"]
    is_new = branch not in [ref.name for ref in api.list_repo_refs(**repo).branches]
    if is_new:
        api.create_branch(**repo, branch=branch, exist_ok=True)

    variants = [Path(variant) for variant in request["variants"]]
    files = local_files(variants)
    # A new branch starts as a copy of main, whose variants belong to another version.
    replaced = ("build/",) if is_new else tuple(f"build/{variant.name}/" for variant in variants)
    operations: list[Any] = [
        CommitOperationDelete(path)
        for path in api.list_repo_files(**repo, revision=branch)
        if path.startswith(replaced) and path not in files
    ]
    operations += [CommitOperationAdd(path, file) for path, file in files.items()]
    before = api.repo_info(**repo, revision=branch).sha
    message = f"Upload {len(variants)} variant{'s' * (len(variants) > 1)} built with torchkiln"
    commit = api.create_commit(
        **repo, operations=operations, revision=branch, commit_message=message
    )
    tree = f"{url}/tree/{quote(branch, safe='')}"
    return {"repo_id": url.repo_id, "url": tree, "changed": commit.oid != before}


def main() -> None:
    request = json.load(sys.stdin)
    try:
        answer = upload(request)
    except ImportError as error:
        hint = f"run `{sys.executable} -m pip install huggingface_hub`, or give --python"
        answer = {"error": str(error), "hint": hint}
    except Exception as error:  # The client passes on those of whichever HTTP library it uses.
        status = getattr(getattr(error, "response", None), "status_code", 0)
        answer = {"error": str(error).strip(), "hint": HINTS.get(status, "")}
    Path(request["answer"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
