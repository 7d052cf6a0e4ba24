"""Writes and builds recipes of a few lines."""

import json


class Recipe:
    """A recipe whose body sees all of the package set, in a folder of its own."""

    def __init__(self, kiln, folder):
        self.kiln = kiln
        self.folder = folder / "tree" / "recipe"
        self.folder.mkdir(parents=True)
        self.dist = folder / "dist"
        self.out = self.dist / "x/out"
        self.lock = self.folder / "torchkiln.lock"

    def write(self, body, arguments=""):
        (self.folder / "default.nix").write_text(f"{{ pkgs, {arguments} }}: with pkgs;\n{body}\n")
        return self

    def command(self, script, attributes=""):
        return self.write(f"runCommand \"x\" {{ {attributes} }} ''\n{script}\n''")

    def install(self, script, attributes=""):
        return self.write(
            f'stdenv.mkDerivation {{ name = "x"; dontUnpack = true; {attributes}\n'
            f"installPhase = ''\n{script}\n''; }}"
        )

    def catalog(self, text):
        (self.folder / "torchkiln-packages.toml").write_text(text)
        return self

    def build(self, *options, backend="cpu", **keywords):
        """Returns what was said."""
        options = ("--backend", backend, "--arch", "9.0", "-o", self.dist, *options)
        return self.kiln("build", self.folder, *options, **keywords).stderr

    def plan(self, *options, backend="cpu", **keywords):
        options = ("--backend", backend, "--arch", "9.0", "--json", *options)
        return json.loads(self.kiln("plan", self.folder, *options, **keywords).stdout)
