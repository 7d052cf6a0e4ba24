"""Takes programs through the pruner as a build would, and has the host check judge the result.

A text is pruned deeply; if the compiler or the first guard objects, cautiously; and failing that
not at all. Whatever comes out must have the same host code as the whole text.

Each program is pruned alone, or its neighbours would keep its declarations alive. Compiles are
shared: programs stand in namespaces named for their tags, so their texts can be joined, and a
message or a symbol tells whose it is. Objects are kept by the hash of their text, so a run can be
resumed, and after a change to the pruner only what it prunes differently is compiled again.
"""

from __future__ import annotations

import functools
import hashlib
import re
import subprocess
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

TAG = re.compile(r"prog\d+_")
TRAP = "__kiln_dropped_body"
DEPTHS = ("deep", "cautious")


@dataclass(frozen=True)
class Program:
    tag: str
    text: str  # Preprocessed.


@dataclass(frozen=True)
class Setting:
    """What a batch of programs has in common."""

    compiler: str
    flags: tuple[str, ...]
    library_paths: tuple[str, ...] = ()  # Parts of the paths of headers that may be pruned.
    shared_libraries: tuple[str, ...] = ()  # Besides the C and C++ runtimes.
    headers: str = field(default="", repr=False)  # Preprocessed text that comes before each.


@dataclass(frozen=True)
class Verdict:
    program: Program
    outcome: str  # deep, cautious, fallback, different; or invalid, if it never compiled.
    detail: str = ""


def run(command: Sequence[object], text: str = "", check: bool = True) -> tuple[str, str, bool]:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=text.encode("latin-1"), capture_output=True)
    out, err = result.stdout.decode("latin-1"), result.stderr.decode("latin-1")
    if result.returncode != 0 and (check or result.returncode < 0):
        raise RuntimeError(f"{words[0]} failed with status {result.returncode}:\n{err}")
    return out, err, result.returncode == 0


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def partial_name(path: Path) -> Path:
    """Where this thread writes a file before it is complete."""
    return path.with_suffix(f".partial{threading.get_native_id()}")


@functools.cache
def version_of(compiler: str) -> str:
    return run([compiler, "--version"])[0]


@functools.cache
def runtime_libraries() -> list[str]:
    names = ("libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libc.so.6")
    return [run(["g++", f"-print-file-name={name}"])[0].strip() for name in names]


@functools.cache
def check_flags(judge: Path, compiler: str) -> list[str]:
    is_clang = "clang" in version_of(compiler)
    flags = run([judge, "flags", "clang" if is_clang else "gcc"])[0].split()
    return [*flags, "-ferror-limit=0"] if is_clang else flags


def named_in(message: str, programs: Sequence[Program]) -> list[Program]:
    tags = set(TAG.findall(message))
    return [program for program in programs if program.tag in tags or len(programs) == 1]


class Trial:
    def __init__(self, setting: Setting, pruner: Path, judge: Path, objects: Path) -> None:
        self.setting = setting
        self.pruner = pruner
        self.judge = judge
        self.objects = objects
        self.libraries = [*runtime_libraries(), *setting.shared_libraries]

    def verdicts(self, programs: Sequence[Program]) -> Iterator[Verdict]:
        valid = list(programs)
        while valid:
            whole = self.compile(self.setting.headers + "".join(each.text for each in valid))
            if isinstance(whole, Path):
                break
            for program in named_in(whole, valid) or list(valid):
                valid.remove(program)
                yield Verdict(program, "invalid", whole)
        else:
            return
        # Two pruned copies of the same headers cannot share a compile.
        for group in [[each] for each in valid] if self.setting.headers else [valid]:
            yield from self.compare(group, whole, alone=len(valid) == 1)

    def compare(self, programs: list[Program], whole: Path, alone: bool) -> Iterator[Verdict]:
        pruned, verdicts = self.settle(programs)
        lines = run([self.judge, "compare", pruned, whole, *self.libraries])[0].splitlines()
        tags = {program.tag for program in programs}
        ours = [line for line in lines if not TAG.search(line) or tags & set(TAG.findall(line))]
        if not ours:
            yield from verdicts
        elif alone:
            yield Verdict(programs[0], "different", "\n".join(ours))
        else:  # Only a program that is compiled alone is found guilty.
            suspects = named_in("\n".join(ours), programs)
            rest = [program for program in programs if program not in suspects]
            halves = [rest] if suspects else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
            for group in [[suspect] for suspect in suspects] + halves:
                yield from self.verdicts(group)

    def settle(self, programs: list[Program]) -> tuple[Path, list[Verdict]]:
        """The object that a build would end with, and how far each program had to retreat."""
        verdicts = {program: Verdict(program, "deep") for program in programs}
        texts = dict(zip(programs, self.prune(programs, "deep")))
        while True:
            result = self.compile("".join(texts[program][0] for program in programs))
            if isinstance(result, Path):
                failed, why = self.tripped(result, texts), "the guard tripped"
                if not failed:
                    return result, list(verdicts.values())
            else:
                failed, why = named_in(result, programs), result
            failed = [each for each in failed or programs if verdicts[each].outcome in DEPTHS]
            if not failed:
                raise RuntimeError(f"a text that compiled before no longer does:\n{why}")
            again = [program for program in failed if verdicts[program].outcome == "deep"]
            texts.update(zip(again, self.prune(again, "cautious")))
            for program in failed:
                outcome = "cautious" if program in again else "fallback"
                verdicts[program] = Verdict(program, outcome, why)
                if outcome == "fallback":
                    texts[program] = (self.setting.headers + program.text, "")

    def prune(self, programs: Sequence[Program], depth: str) -> list[tuple[str, str]]:
        """Each program's pruned text, with a trap of its own, and its dropped bodies."""
        texts = "".join(f"{self.setting.headers}{program.text}\0" for program in programs)
        parts = run([self.pruner, depth, *self.setting.library_paths], texts)[0].split("\0")
        return [
            (text.replace(TRAP, TRAP + program.tag) + "\n", dropped)
            for program, text, dropped in zip(programs, parts[::2], parts[1::2])
        ]

    def tripped(self, pruned: Path, texts: dict[Program, tuple[str, str]]) -> list[Program]:
        owners = {program.tag if len(texts) > 1 else "": program for program in texts}
        lists = "".join(f"{tag}\n{texts[program][1]}\0" for tag, program in owners.items())
        tags = run([self.judge, "guard", pruned, *self.libraries], lists)[0].splitlines()
        return [owners[tag] for tag in tags]

    def compile(self, text: str) -> Path | str:
        """The object, or else the errors."""
        compiler = self.setting.compiler
        flags = [*self.setting.flags, *check_flags(self.judge, compiler)]
        key = "\0".join([version_of(compiler), *flags, text])
        path = self.objects / f"{digest(key)}.o"
        errors, partial = path.with_suffix(".errors"), partial_name(path)
        if not path.exists() and not errors.exists():
            command = [compiler, *flags, "-pipe", "-x", "c++-cpp-output", "-c", "-", "-o", partial]
            _, messages, ok = run(command, text, check=False)
            if not ok:
                partial.write_text(messages, encoding="latin-1")
            partial.rename(path if ok else errors)
        return path if path.exists() else errors.read_text(encoding="latin-1")
