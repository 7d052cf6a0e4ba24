"""Fetchers, against HTTP and git servers on this machine. Real Nix gives the hashes of trees."""

import base64
import functools
import hashlib
import http.server
import shutil
import subprocess
import tarfile
import threading

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("nix-hash"), reason="Nix is not installed")


def sri(content):
    return "sha256-" + base64.b64encode(hashlib.sha256(content).digest()).decode()


def tree_hash(path):
    command = ["nix-hash", "--type", "sha256", "--base32", path]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.requests = []
        requests = self.requests

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        handler = functools.partial(Handler, directory=folder)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.host = f"127.0.0.1:{self.server.server_port}"

    def path(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def archive(self, name, tree):
        with tarfile.open(self.path(name), "w:gz") as archive:
            archive.add(tree, "project-1.0")
        return self.path(name).read_bytes()


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    threading.Thread(target=site.server.serve_forever, args=(0.01,), daemon=True).start()
    yield site
    site.server.shutdown()


@pytest.fixture
def tree(tmp_path):
    tree = tmp_path / "tree"
    (tree / "sub").mkdir(parents=True)
    (tree / "sub/file").write_text("content\n")
    (tree / "run").write_text("#!/bin/sh\n")
    (tree / "run").chmod(0o755)
    (tree / "link").symlink_to("run")
    return tree


@pytest.fixture
def build(warm_kiln, tmp_path):
    """Builds a recipe that copies its source to $out, and returns what was said."""

    def run(attributes, *options, status=0, env=None):
        recipe = tmp_path / "recipe/default.nix"
        recipe.parent.mkdir(exist_ok=True)
        recipe.write_text(
            '{ pkgs }: with pkgs; stdenv.mkDerivation { name = "x"; installPhase = "cp -r . $out";'
            f" {attributes} }}"
        )
        shutil.rmtree(tmp_path / "dist", ignore_errors=True)
        options = ("--backend", "cpu", "-o", tmp_path / "dist", *options)
        env = {"no_proxy": "127.0.0.1", **(env or {})}
        return warm_kiln("build", recipe, *options, status=status, env=env).stderr

    run.out = tmp_path / "dist/x/out"
    return run


def from_github(site, hash):
    return (
        f'src = fetchFromGitHub {{ githubBase = "{site.host}"; protocol = "http"; owner = "us";'
        f' repo = "project"; tag = "v1"; sha256 = "{hash}"; }};'
    )


def test_github_and_the_download_cache(build, site, tree):
    site.archive("us/project/archive/refs/tags/v1.tar.gz", tree)
    source = from_github(site, tree_hash(tree))
    assert "--offline is set" in build(source, "--offline", status=1)
    assert site.requests == []
    build(source)
    assert tree_hash(build.out) == tree_hash(tree)
    build(source + 'sourceRoot = "source/sub";', "--offline")
    assert (build.out / "file").exists()
    assert len(site.requests) == 1


def test_a_wrong_hash_stops_the_build(build, site, tree):
    site.archive("us/project/archive/refs/tags/v1.tar.gz", tree)
    said = build(from_github(site, "0" * 52), status=1)
    assert "hash mismatch" in said
    assert not build.out.exists()
    build(from_github(site, said.split("the download is: ")[1].split()[0]))


def test_source_is_suggested_only_for_what_it_replaces(build, site, tree):
    source = from_github(site, "0" * 52)
    assert "--source" in build(source, "--offline", status=1)
    extra = f'extra = fetchurl {{ url = "http://{site.host}/extra"; sha256 = "{"0" * 52}"; }};'
    said = build(source + extra, "--offline", "--source", tree, status=1)
    assert "extra has not been downloaded" in said
    assert "--source" not in said


def test_source_replaces_the_download(build, site, tree):
    source = from_github(site, "0" * 52) + 'sourceRoot = "source/sub";'
    site.archive("local.tar.gz", tree)
    for local in (tree, site.path("local.tar.gz")):
        build(source, "--source", local)
        assert (build.out / "file").read_text() == "content\n"
    assert site.requests == []


def test_gitlab_with_post_fetch(build, site, tree):
    site.archive("api/v4/projects/us/project/repository/archive.tar.gz", tree)
    (tree / "link").unlink()
    build(
        f'src = fetchFromGitLab {{ domain = "{site.host}"; protocol = "http"; owner = "us";'
        f' repo = "project"; rev = "1.0"; sha256 = "{tree_hash(tree)}";'
        ' postFetch = "rm $out/link"; };'
    )
    assert site.requests == ["/api/v4/projects/us%2Fproject/repository/archive.tar.gz?sha=1%2E0"]


def test_pypi_and_url(build, site, tree):
    hash = sri(site.archive("simple/project/project-1.0.tar.gz", tree))
    index = {"PIP_INDEX_URL": f"http://{site.host}/simple", "PIP_EXTRA_INDEX_URL": " "}
    build(f'src = fetchPypi {{ pname = "project"; version = "1.0"; hash = "{hash}"; }};', env=index)
    assert tree_hash(build.out) == tree_hash(tree)
    urls = " ".join(
        f'"http://{site.host}/{at}/project-1.0.tar.gz"' for at in ("gone", "simple/project")
    )
    build(f'src = fetchurl {{ urls = [ {urls} ]; hash = "{hash}"; }};')
    assert tree_hash(build.out) == tree_hash(tree)


def test_a_patch_is_hashed_without_its_headers(build, site, tree):
    hunk = "@@ -1 +1 @@\n-content\n+patched\n"
    site.path("fix.patch").write_text(
        "Subject: a fix\n\ndiff --git a/file b/file\nindex 1..2 100644\n"
        f"--- a/file\n+++ b/file\n{hunk}"
    )
    hash = sri(f"--- a/sub/file\n+++ b/sub/file\n{hunk}".encode())
    build(
        f'patches = [ (fetchpatch {{ url = "http://{site.host}/fix.patch"; stripLen = 1;'
        f' extraPrefix = "sub/"; hash = "{hash}"; }}) ];',
        "--source",
        tree,
    )
    assert (build.out / "sub/file").read_text() == "patched\n"


def test_git_with_submodules(build, site, tree, tmp_path):
    def git(folder, *arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(
            ["git", "-C", folder, *settings, *arguments], check=True, capture_output=True
        )

    def publish(folder, name):
        git(folder, "add", ".")
        git(folder, "commit", "-m", "All")
        git(folder, "tag", "v1")
        git(folder, "clone", "--bare", ".", site.path(name))
        git(site.path(name), "update-server-info")

    expected = shutil.copytree(tree, tmp_path / "expected", symlinks=True)
    modules = '[submodule "sub"]\n\tpath = sub\n\turl = ../sub.git\n'
    for folder in (tree, expected):
        (folder / ".gitmodules").write_text(modules)
    git(tree / "sub", "init")
    publish(tree / "sub", "sub.git")
    git(tree, "init")
    publish(tree, "top.git")

    source = f'src = fetchgit {{ url = "http://{site.host}/top.git"; tag = "v1";'
    build(f'{source} sha256 = "{tree_hash(expected)}"; }};')
    assert (build.out / "sub/file").exists()
    (expected / "sub/file").unlink()
    build(f'{source} sha256 = "{tree_hash(expected)}"; fetchSubmodules = false; }};')
    assert not (build.out / "sub/file").exists()


def test_a_mirror_redirects_downloads_and_clones_and_hashes_still_count(
    build, site, tree, tmp_path
):
    site.archive("copy/project/archive/v1.tar.gz", tree)
    source = 'src = fetchFromGitHub {{ githubBase = "{}"; owner = "us"; repo = "project";'
    source += ' rev = "v1"; sha256 = "{}"; {} }};'
    gone = site.host  # It speaks no HTTPS, and has nothing under /us.
    served = ("--mirror", f"https://{gone}/us=http://{site.host}/copy")
    assert "hash mismatch" in build(source.format(gone, "0" * 52, ""), *served, status=1)
    local = ("--mirror", f"https://{gone}/us/={site.folder}/copy", "--offline")
    wanted = tree_hash(tree)
    build(source.format(gone, wanted, ""), *local)
    assert tree_hash(build.out) == wanted

    clone = shutil.copytree(tree, site.folder / "copy/project.git", symlinks=True)
    git = ["git", "-C", clone, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"], ["tag", "v1"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    build(source.format(gone, wanted, "fetchSubmodules = true;"), *local)
    assert tree_hash(build.out) == wanted

    (tmp_path / "recipe/torchkiln.toml").write_text(f'mirror = {{ "https://{gone}" = ".." }}\n')
    assert "outside the project" in build(source.format(gone, wanted, ""), status=2)
