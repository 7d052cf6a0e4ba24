"""Compiler commands as cached steps, seen through `torchkiln run`."""

import json
import os
import shutil
import subprocess
import time

import pytest
from tiny_kernel import write_files

KERNEL = """\
#include <cassert>
namespace { __global__ void fill(int* out) { assert(out); *out = 1; } }
void launch(int* out) { fill<<<1, 1>>>(out); }
#ifndef __CUDA_ARCH__
extern "C" const char* greeting() { return "hello"; }
#endif
"""
SM90 = "-gencode=arch=compute_90,code=sm_90"


class Folder:
    def __init__(self, kiln, path, files):
        self.kiln = kiln
        self.path = write_files(path, files)

    def run(self, *command, options=(), **arguments):
        """Returns the step counts, with the kinds of the steps that ran and the messages."""
        trace = self.path.parent / "trace.json"
        words = ["run", "--json", "--trace", trace, *options, "--", *command]
        result = self.kiln(*words, cwd=self.path, **arguments)
        events = json.loads(trace.read_text())["traceEvents"]
        ran = [e["name"].split()[0] for e in events if e.get("args", {}).get("outcome") == "ran"]
        steps = json.loads(result.stdout.splitlines()[-1])["steps"]
        return {**steps, "ran": ran, "messages": result.stderr}

    def value(self, *flags, **arguments):
        """Compiles main.cpp through torchkiln, and returns the program's exit status."""
        self.last = self.run("g++", *flags, "-c", "main.cpp", **arguments)
        subprocess.run(["g++", "main.o", "-o", "main"], cwd=self.path, check=True)
        return subprocess.run(self.path / "main").returncode

    def section(self, name, file):
        command = ["objcopy", f"--dump-section={name}=section", file, "copy.o"]
        subprocess.run(command, cwd=self.path, check=True)
        return (self.path / "section").read_bytes()


@pytest.fixture
def folder(warm_kiln, tmp_path):
    return lambda files, name="project": Folder(warm_kiln, tmp_path / name, files)


def returns(expression, *lines):
    return "\n".join([*lines, f"int main() {{ return {expression}; }}\n"])


@pytest.mark.parametrize("shadow", ["first/sub/v.h", "absent/sub/v.h", "sub/v.h"])
def test_a_header_that_newly_shadows_another_is_noticed(folder, shadow):
    main = returns("V", f"// {shadow}", '#include "sub/v.h"')
    project = folder({"main.cpp": main, "first/other.h": "", "last/sub/v.h": "#define V 1\n"})
    flags = ["-Iabsent", "-Ifirst", "-Ilast"]
    assert project.value(*flags) == 1
    assert project.value(*flags) == 1
    assert project.last["run"] == 0
    write_files(project.path, {shadow: "#define V 2\n"})
    assert project.value(*flags, options=["-v"]) == 2
    assert "has appeared" in project.last["messages"]


@pytest.mark.parametrize(
    ("test", "new"),
    [
        ("#define HAS(x) __has_include(x)\n#if HAS(<new.h>)", "inc/new.h"),
        ('#if __GNUC__ < 99 && __has_include("new.h")', "new.h"),
        ('#define H "new.h"  // Optional.\n#if __has_include(H)', "new.h"),
        ("#include <a.h>\n#if __has_include(ELSEWHERE)", "new.h"),
    ],
)
def test_a_header_that_was_only_tested_for_is_noticed(folder, test, new):
    main = returns("V", test, "#define V 2", "#else", "#define V 1", "#endif")
    project = folder({"main.cpp": main, "inc/a.h": '#define ELSEWHERE "new.h"\n'})
    assert project.value("-Iinc") == 1
    write_files(project.path, {new: ""})
    assert project.value("-Iinc") == 2


def test_a_quote_folder_that_appears_is_noticed(folder):
    project = folder({"main.cpp": returns("V", '#include "v.h"'), "last/v.h": "#define V 1\n"})
    flags = ["-iquote", "generated", "-iquote", "last"]
    assert project.value(*flags) == 1
    write_files(project.path, {"generated/v.h": "#define V 2\n"})
    assert project.value(*flags) == 2


def test_a_response_file_for_nvccs_host_compiler_is_never_stale(folder):
    project = folder({"main.c": returns("V")})
    for value in (1, 2):
        write_files(project.path, {"flags": f"-DV={value}"})
        project.run("nvcc", "-Xcompiler", "@flags", "-c", "main.c")
        subprocess.run(["gcc", "main.o", "-o", "main"], cwd=project.path, check=True)
        assert subprocess.run(project.path / "main").returncode == value


def test_an_assembler_listing_is_written(folder):
    project = folder({"main.cpp": returns(11)})
    assert project.value("-Wa,--noexecstack,-al=listing") == 11
    assert "main" in (project.path / "listing").read_text()


def test_an_edit_that_keeps_size_and_time_is_noticed(folder):
    project = folder({"main.cpp": returns(3)})
    assert project.value() == 3
    before = (project.path / "main.cpp").stat()
    write_files(project.path, {"main.cpp": returns(4)})
    os.utime(project.path / "main.cpp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.value() == 4


def test_the_time_of_day_and_embedded_files_are_never_stale(folder):
    project = folder({"main.cpp": returns("__TIME__[7]")})
    first = project.value()
    time.sleep(1)
    assert project.value() != first
    embed = 'asm(".data\\nblob: .incbin \\"blob\\"\\n.text"); extern "C" char blob[];'
    for content in "AB":
        write_files(project.path, {"main.cpp": returns("blob[0]", embed), "blob": content})
        assert project.value() == ord(content)
        assert project.value() == ord(content)
        assert project.last["run"] == 0


def test_a_source_edited_during_its_compile_is_not_remembered(folder):
    edit_after_reading = f"""\
#!/bin/sh
{shutil.which("g++")} "$@" || exit
case "$*" in *" -c "*main.cpp*) if [ -e edited.cpp ]; then mv edited.cpp main.cpp; fi ;; esac
"""
    project = folder(
        {"main.cpp": returns(5), "edited.cpp": returns(6), "bin/g++": edit_after_reading}
    )
    (project.path / "bin/g++").chmod(0o755)
    env = {"PATH": f"{project.path}/bin:{project.kiln.env['PATH']}"}
    assert project.value(env=env) == 5
    assert project.value(env=env) == 6


def test_a_compiler_replaced_in_place_is_noticed(folder):
    project = folder({"main.cpp": returns("V")})
    env = {"PATH": f"{project.path}/bin:{project.kiln.env['PATH']}"}
    for value in (7, 8):
        wrapper = f'#!/bin/sh\nexec {shutil.which("g++")} -DV={value} "$@"\n'
        write_files(project.path, {"bin/g++": wrapper})
        (project.path / "bin/g++").chmod(0o755)
        assert project.value(env=env) == value


def test_a_host_only_edit_changes_the_object_and_repeats_no_ptxas(folder):
    project = folder({"k.cu": KERNEL})
    command = ["nvcc", SM90, "--generate-dependencies-with-compile", "--dependency-output", "k.d"]
    command += ["-c", "k.cu"]
    assert project.run(*command)["fallback"] == 0
    assert project.run(*command)["run"] == 0
    assert (project.path / "k.d").read_text().startswith("k.o : k.cu \\\n")
    write_files(project.path, {"k.cu": KERNEL.replace("hello", "howdy")})
    ran = project.run(*command)["ran"]
    assert "compile" in ran and "ptxas" not in ran
    assert b"howdy" in (project.path / "k.o").read_bytes()
    ran = project.run(*command, "-gencode=arch=compute_80,code=sm_80")["ran"]
    assert ran.count("ptxas") == 1


def test_a_kernel_edit_changes_the_gpu_code_and_repeats_no_host_compile(folder):
    project = folder({})
    command = ["nvcc", SM90, "-c", "k.cu"]
    for value, host_compiles in ((1, 1), (2, 0)):
        # Over a megabyte, should fatbinary write large ones differently.
        source = "__device__ int table[400000] = {7};\n"
        source += f"__global__ void add(int* out) {{ *out = table[*out] + {value}; }}\n"
        write_files(project.path, {"k.cu": source})
        assert project.run(*command)["ran"].count("compile") == host_compiles
        subprocess.run([*command, "-o", "plain.o"], cwd=project.path, check=True)
        assert project.section(".nv_fatbin", "k.o") == project.section(".nv_fatbin", "plain.o")


@pytest.mark.parametrize(
    ("flags", "extra"),
    [
        ([], ""),
        (["-Xcompiler=-flto,-ffat-lto-objects"], ""),
        ([], 'asm(".section .nv_fatbin, \\"a\\"\\n.quad 1\\n.text");'),
    ],
    ids=["plain", "host-lto", "shared-section"],
)
def test_a_linked_library_holds_the_gpu_code_that_nvcc_gives(folder, flags, extra):
    kernel = "__global__ void one(int* out) { *out = 1; }"
    project = folder({"k.cu": f"{kernel}\n#ifndef __CUDA_ARCH__\n{extra}\n#endif\n"})
    command = ["nvcc", SM90, "-Xcompiler=-fPIC", *flags, "-c", "k.cu"]
    assert project.run(*command)["fallback"] == 0
    subprocess.run([*command, "-o", "plain.o"], cwd=project.path, check=True)
    for name in ("k", "plain"):
        link = ["g++", "-shared", "-flto", f"{name}.o", "-o", f"{name}.so"]
        subprocess.run(link, cwd=project.path, check=True)
    assert project.section(".nv_fatbin", "k.so") == project.section(".nv_fatbin", "plain.so")


def test_two_cold_builds_in_different_places_give_the_same_bytes(kiln, warm_kiln, tmp_path):
    internal = "namespace { __global__ void k() {} struct R { R() { k<<<1, 1>>>(); } } r; }\n"
    objects = []
    for program, name in ((kiln, "one"), (warm_kiln, "an öther, $place")):
        project = Folder(program, tmp_path / name, {"k.cu": internal, "setup.py": ""})
        command = ["nvcc", SM90, "-g", "-lineinfo", "-c", project.path / "k.cu"]
        steps = project.run(*command, env={"TORCHKILN_REAL_PATHS": "0"})
        assert (steps["fallback"], steps["cached"]) == (0, 0)
        objects.append((project.path / "k.o").read_bytes())
    assert objects[0] == objects[1]
    assert str(tmp_path).encode() not in objects[0]


def test_every_mode_of_nvcc_gives_its_own_result_from_one_cache(folder):
    source = 'extern "C" __global__ void fill(int* out) { *out = 1; }\n'
    project = folder({"k.cu": source})
    split = {
        "plain": ([SM90], ".nv_fatbin"),
        "ptx-only": (["-gencode=arch=compute_90,code=compute_90"], ".nv_fatbin"),
        "rdc": ([SM90, "-rdc=true"], "__nv_relfatbin"),
        "lto": (["-gencode=arch=compute_90,code=lto_90", "-dc"], "__nv_relfatbin"),
        "debug": ([SM90, "-G"], ".nv_fatbin"),
    }
    sections = {}
    for name, (flags, section) in split.items():
        assert project.run("nvcc", *flags, "-c", "k.cu", "-o", f"{name}.o")["fallback"] == 0
        sections[name] = project.section(section, f"{name}.o")
    assert len(set(sections.values())) == len(split)
    for name in ("plain", "ptx-only"):
        subprocess.run(["nvcc", *split[name][0], "-c", "k.cu"], cwd=project.path, check=True)
        assert project.section(".nv_fatbin", "k.o") == sections[name]
    project.run("nvcc", SM90, "-dlink", "rdc.o", "-o", "linked.o")
    link = ["nvcc", "-arch=sm_90", "-dlto", "-dlink", "lto.o", "-o", "linked-lto.o"]
    # It fails with a toolkit whose linker cannot find libnvvm.
    project.run(*link, status=subprocess.run(link, cwd=project.path).returncode)
    for mode in ("ptx", "cubin", "fatbin"):
        project.run("nvcc", SM90, f"-{mode}", "k.cu", "-o", "ours")
        subprocess.run(["nvcc", SM90, f"-{mode}", "k.cu"], cwd=project.path, check=True)
        assert (project.path / "ours").read_bytes() == (project.path / f"k.{mode}").read_bytes()


def test_nvccs_errors_are_its_own(folder):
    project = folder({"src/k.cu": "#include <vector>\n\n__global__ void k() { oops(); }\n"})
    command = ["nvcc", SM90, "-c", "src/k.cu"]
    plain = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    assert "src/k.cu(3): error" in plain.stderr
    assert plain.stderr in project.run(*command, status=plain.returncode)["messages"]


def library(tmp_path, header):
    """The flag that includes a header which torchkiln takes for Torch's."""
    files = {"c10/macros/Macros.h": "", "c10/library.h": header}
    return f"-I{write_files(tmp_path / 'site-packages' / 'torch' / 'include', files)}"


def test_a_dropped_body_that_is_needed_is_brought_back(folder, tmp_path):
    header = "struct Out {}; struct Any { Any(int) {} };\n"
    header += "inline int operator<<(Out, const Any&) { return 9; }\n"
    project = folder({"main.cpp": returns("Out() << 1", "#include <c10/library.h>")})
    assert project.value(library(tmp_path, header), options=["-v"]) == 9
    assert "more cautiously, since it needs the body of" in project.last["messages"]
    assert project.last["fallback"] == 0


@pytest.mark.parametrize(("prototype", "fallback"), [("inline int f();", 0), ("int f();", 1)])
def test_a_body_that_stands_as_a_friend_in_an_unnamed_class_is_never_lost(
    folder, tmp_path, prototype, fallback
):
    header = "namespace c10 { struct Home { friend int f() { return 12; } }; }\n"
    header += f"namespace c10 {{ {prototype} }}\n"
    project = folder({"main.cpp": returns("c10::f()", "#include <c10/library.h>")})
    assert project.value(library(tmp_path, header)) == 12
    assert project.last["fallback"] == fallback


def test_a_template_that_the_runtime_instantiates_is_no_dropped_body(folder):
    text = '(std::ostringstream() << "abc" << std::string("de")).str().size()'
    project = folder({"main.cpp": returns(text, "#include <complex>", "#include <sstream>")})
    assert project.value("-O0", options=["-v", "--verify"]) == 5
    assert "pruning" not in project.last["messages"]


def test_what_pruning_cannot_see_falls_back_and_says_so(folder, tmp_path):
    header = 'extern "C" { static int target() { return 10; } }\n'
    alias = 'extern "C" int other() __attribute__((alias("target")));'
    project = folder({"main.cpp": returns("other()", "#include <c10/library.h>", alias)})
    assert project.value(library(tmp_path, header)) == 10
    assert project.last["fallback"] == 1
    assert "without pruning" in project.last["messages"]
    assert "error" not in project.last["messages"]


def test_verify_fails_where_the_two_builds_differ(folder, tmp_path):
    # Only the standard library's templates are trusted to register nothing when instantiated.
    header = "template <class T> struct Reg { static int x; };\nint next();\n"
    header += "template <class T> int Reg<T>::x = next();\n"
    header += "inline int never() { return Reg<int>::x; }\n"
    standard = write_files(tmp_path / "standard", {"bits/stl_vector.h": "", "reg.h": header})
    project = folder({"main.cpp": returns(0, "#include <reg.h>")})
    command = ["g++", f"-I{standard}", "-c", "main.cpp"]
    messages = project.run(*command, options=["--verify"], status=1)["messages"]
    assert "the static initialiser _GLOBAL__sub_I_main is lost" in messages


def test_kernels_that_library_templates_launch_survive(folder, tmp_path):
    header = """\
template <class T> __global__ void kernel(T* out) { *out = T(1); }
template <class T> struct Launcher { static void go() { kernel<T><<<1, 1>>>(nullptr); } };
template <class F> void each(F f) { f(short()); }
inline void launch_int() { Launcher<int>::go(); }
inline void never_called() { Launcher<char>::go(); }
inline int dead() { return 0; }
"""
    user = "#include <c10/library.h>\n"
    user += "void f() { launch_int(); each([](auto t) { Launcher<decltype(t)>::go(); }); }\n"
    project = folder({"k.cu": user})
    steps = project.run("nvcc", SM90, library(tmp_path, header), "-c", "k.cu", options=["--verify"])
    assert steps["fallback"] == 0
    assert steps["ran"].count("cicc") == 2
    for type in "ics":
        assert f"_Z6kernelI{type}EvPT_".encode() in project.section(".nv_fatbin", "k.o")


def test_a_kernel_that_the_gpu_code_lacks_trips_the_guard(folder):
    source = "template <class T> __global__ void k() {}\n"
    source += "#ifndef __CUDA_ARCH__\nvoid f() { k<int><<<1, 1>>>(); }\n#endif\n"
    steps = folder({"k.cu": source}).run("nvcc", SM90, "-c", "k.cu")
    assert steps["fallback"] == 1
    assert "launches a kernel that the GPU code lacks" in steps["messages"]
