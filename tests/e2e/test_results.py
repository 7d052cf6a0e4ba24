"""Under torchkiln a command gives what it gives alone, whatever the store holds already."""

import json
import os
import shutil
import subprocess

import pytest
from python_projects import write
from tiny_kernel import write_files

# `k` runs a command under torchkiln, or as it is. `value` prints what an object's f() returns.
PRELUDE = r"""
k() { if [ -n "$KILN" ]; then "$KILN" run --json -j 1 -- "$@" >>"$LOG"; else "$@"; fi; }
w() { mkdir -p "$(dirname "$1")"; file=$1; shift; printf '%s\n' "$@" >"$file"; }
value() {
  w show.c 'int printf(const char*, ...), f(void); int main(void) { printf("%d\n", f()); }'
  gcc show.c "$@" -o show && ./show
}
F='int f(void) { return V; }'
DEFAULT=$(printf '#ifndef V\n#define V 0\n#endif')
# Makes a C++ source one that is pruned.
LIBRARY='#include <utility>'
"""


@pytest.fixture
def compare(warm_kiln, tmp_path):
    """Runs a script without and with torchkiln. Returns the step counts of each `k`."""

    def run(script, expected):
        log = tmp_path / "log"
        for program in ("", warm_kiln.program):
            shutil.rmtree(tmp_path / "work", ignore_errors=True)
            (tmp_path / "work").mkdir()
            env = {**warm_kiln.env, "KILN": str(program), "LOG": str(log)}
            command = ["bash", "-c", PRELUDE + script]
            ran = subprocess.run(
                command, cwd=tmp_path / "work", env=env, capture_output=True, text=True
            )
            assert ran.stdout.split() == expected.split(), f"{program or 'alone'}: {ran.stderr}"
        lines = log.read_text().splitlines()
        return [json.loads(line)["steps"] for line in lines if line.startswith("{")]

    return run


# Each changes something that no message of the compiler names.
CHANGES = {
    "stringified has_include": (
        """'#define S2(x) #x' '#define S(x) S2(x)' '#if __has_include(S(CFG))' '#define V 2' \
           '#endif'""",
        "",
        "-DCFG=local.h",
        "w local.h",
    ),
    "has_include after a comment": (
        "'#if 1 /*' '*/ && __has_include(<o.h>)' '#define V 2' '#endif'",
        "",
        "-I.",
        "w o.h",
    ),
    "specs": ("", "mkdir b", "-Bb/", "w b/specs '*cpp:' '+ -DV=2' '' '*cc1plus:' '+ -DV=2' ''"),
    "sysroot": (
        "'#include <v.h>'",
        "w a/usr/include/v.h; w b/usr/include/v.h '#define V 2'; ln -s a root",
        "--sysroot=root -idirafter /usr/include -idirafter /usr/include/$(gcc -print-multiarch)",
        "ln -sfn b root",
    ),
    "precompiled header": (
        "",
        "w p.h; w real.h '#define V 2'",
        "-include p.h",
        "gcc -x $language-header real.h -o p.h.gch",
    ),
}


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("change", CHANGES)
def test_all_that_a_compiler_looks_at_counts(compare, language, change):
    lines, before, flags, after = CHANGES[change]
    library, linkage = ('"$LIBRARY"', "'extern \"C\"'") if language == "c++" else ("", "")
    steps = compare(
        f"""language={language}; w f.c {lines} {library} "$DEFAULT" {linkage} "$F"; {before or ":"}
        build() {{ k gcc {flags} -x {language} -c f.c; value f.o; }}
        build; build; {after}; build""",
        "0 0 2",
    )
    assert [step["run"] > 0 for step in steps] == [True, False, True]


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ('"#include \\"$PWD/one/v.h\\""', ""),
        ("'#include CFG'", '-DCFG=\\"$top/one/v.h\\"'),
        ('"#if __has_include(\\"$PWD/one/new/v.h\\")" "#define V 2" "#endif"', ""),
    ],
)
def test_a_path_into_one_checkout_stays_there_in_another(compare, source, flags):
    compare(
        f"""top=$PWD; w one/setup.py; w one/v.h; w one/f.c {source} "$DEFAULT" "$F"; cp -r one two
        build() {{ (cd $1; k gcc {flags} -c f.c; value f.o); }}
        build one; w one/v.h '#define V 2'; w one/new/v.h; build two""",
        "0 2",
    )


def test_another_checkout_gets_hits_and_the_same_bytes(compare):
    steps = compare(
        """w one/setup.py; w one/v.h '#define V 1'; w one/f.c '#include <v.h>' "$F" \
          'const char* name = __FILE__;'; cp -r one two; cp -r one three; echo >>three/v.h
        for tree in one two three; do
          (cd $tree; k gcc -g -fPIC -I$PWD -c $PWD/f.c; k gcc -shared $PWD/f.o -o f.so; value f.o)
        done
        [ -z "$KILN" ] || cmp one/f.so three/f.so""",
        "1 1 1",
    )
    assert [step["run"] for step in steps] == [2, 1, 0, 0, 2, 0]


WRAPPERS = {
    "chain": """w bin/g++ '#!/bin/sh' 'exec "${0%/*}/../libexec/cc" "$@"'
                w libexec/cc '#!/bin/sh' "exec $real"' $SITE "$@"'; chmod +x libexec/cc""",
    "sourced": """w bin/g++ '#!/bin/bash' '. "${0%/*}/flags"' "exec $real"' $flags "$@"'
                  w bin/flags 'flags=${SITE:-}'""",
    "program": """w w.c '#include <stdlib.h>' '#include <unistd.h>' 'int main(int n, char** v) {' \
                    'char* all[999] = {REAL, getenv("SITE") ?: "-O0"};' \
                    'while (--n) all[n + 1] = v[n]; execv(*all, all); }'
                  mkdir bin; gcc -DREAL=\\"$real\\" w.c -o bin/g++""",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_variable_that_a_wrapper_reads_counts_and_no_other(compare, wrapper):
    steps = compare(
        f"""real=$(command -v g++); {WRAPPERS[wrapper]}; chmod +x bin/g++
        w f.cpp "$LIBRARY" 'enum E {{}}; extern "C" int f() {{ return sizeof(E); }}'
        build() {{ PATH=$PWD/bin:$PATH k g++ -c f.cpp; value f.o; }}
        build; UNRELATED=1 build; SITE=-fshort-enums build""",
        "4 4 1",
    )
    assert [step["run"] for step in steps] == [2, 0, 2]


def test_an_edit_to_an_inner_wrapper_reaches_pruned_text(compare):
    compare(
        f"""real=$(command -v g++); {WRAPPERS["chain"]}; chmod +x bin/g++
        w f.cpp "$LIBRARY" 'enum E {{}}; extern "C" int f() {{ return sizeof(E); }}'
        build() {{ PATH=$PWD/bin:$PATH k g++ -c f.cpp; value f.o; }}
        build; sed -i 's/$SITE/-fshort-enums/' libexec/cc; build""",
        "4 1",
    )


def test_a_compiler_that_cannot_be_observed_is_never_remembered(compare):
    steps = compare(
        f"""real=$(command -v g++); {WRAPPERS["program"]} -static; w f.c 'int x;'
        PATH=$PWD/bin:$PATH; k g++ -c f.c; k g++ -c f.c; ls f.o""",
        "f.o",
    )
    assert steps[1]["run"] > 0


def test_a_folder_swapped_during_a_compile_is_not_remembered(compare):
    compare(
        """w a/v.h '#define V 1'; w b/v.h '#define V 2'; ln -s a inc; w f.c '#include <v.h>' "$F"
        w bin/gcc '#!/bin/sh' "$(command -v gcc)"' "$@" || exit' \
          'case "$*" in *" -c "*f.c*) ln -sfn b inc; esac'; chmod +x bin/gcc
        for turn in 1 2; do PATH=$PWD/bin:$PATH k gcc -Iinc -c f.c; value f.o; done""",
        "1 2",
    )


@pytest.mark.parametrize("linker", ["bfd", "gold"])
def test_all_that_a_linker_looks_at_counts(compare, linker):
    steps = compare(
        f"""w m.c 'int g(void); int f(void) {{ return g(); }}'; gcc -fPIC -c m.c
        archive() {{ w $1/g.c "int g(void) {{ return $2; }}"
                     (cd $1; gcc -fPIC -c g.c; ar rcT libmy.a g.o); }}
        build() {{ k env LIBRARY_PATH=$PWD/a:$PWD/b gcc -fuse-ld={linker} -shared m.o -lmy -o l.so
                   value $PWD/l.so; }}
        archive b 1; build; build; archive a 2; build
        sed -i s/2/3/ a/g.c; (cd a; gcc -fPIC -c g.c); build""",
        "1 1 2 3",
    )
    assert steps[1]["run"] == 0


def test_a_file_that_link_time_code_embeds_counts(compare):
    compare(
        r"""w f.c 'asm(".data\n.globl d\n.hidden d\nd: .incbin \"d.bin\"\n.text");' \
          'extern char d[] __attribute__((visibility("hidden"))); int f(void) { return *d; }'
        gcc -flto -fPIC -c f.c
        for v in A B; do w d.bin $v; k gcc -flto -shared f.o -o l.so; value $PWD/l.so; done""",
        "65 66",
    )


PACKED = """'#define PACKING 1' '#pragma pack(push, PACKING)' 'struct S { char c; long l; };' \
    '#pragma pack(pop)' '#define V sizeof(struct S)'"""


def test_pragmas_see_the_macros(compare):
    compare(
        f"""w f.c {PACKED} "$F"; k clang -c f.c; value f.o
        w f.cpp "$LIBRARY" {PACKED} 'extern "C"' "$F"; k clang++ -c f.cpp; value f.o""",
        "9 9",
    )


@pytest.mark.parametrize("source", ["f.c", "f.cpp"])
def test_a_warning_about_a_macro_still_fails_the_build(compare, source):
    compare(
        f"""w {source} '#ifdef __cplusplus' "$LIBRARY" '#endif' \
          '#define SWAP(a, b) t = a; a = b; b = t' \
          'int f(int a, int b) {{ int t = 0; if (a > b) SWAP(a, b); return a - b; }}'
        k gcc -Wall -Werror -c {source}; echo $?""",
        "1",
    )


def test_an_option_that_is_not_understood_keeps_its_effects(compare):
    steps = compare(
        """w a.c 'int f(void) { return 1; }'
        for turn in 1 2; do
          rm -f a.dia as.d; k clang --serialize-diagnostics a.dia -c a.c; k gcc -Wa,--MD,as.d -c a.c
        done; ls a.dia as.d""",
        "a.dia as.d",
    )
    assert all(step["fallback"] == 1 for step in steps)


def test_an_input_is_never_written_over(compare):
    compare(
        """w f.c 'int x;'; ln -s f.c link; gcc -fPIC -c f.c; cp f.o kept.o
        for output in f.c ./f.c link; do k gcc -c f.c -o $output; echo $?; done
        k gcc -shared f.o -o f.o; cat f.c; cmp f.o kept.o""",
        "1 1 1 int x;",
    )


COUNTER = (
    """'namespace { struct Count { int n; static Count& get() { static Count c; return c; } }; }'"""
)


def test_objects_of_two_projects_share_no_anonymous_namespace(compare):
    compare(
        f"""for n in 1 2; do
          w m$n/setup.py; w m$n/name.h "#define NAME f$n"
          w m$n/k.cu '#include "name.h"' {COUNTER} \
            'extern "C" int NAME() {{ return ++Count::get().n; }}'
          (cd m$n; k nvcc -arch=sm_90 -c k.cu)
        done
        w f.c 'int f1(), f2(); int f(void) {{ return f1() * 10 + f2(); }}'
        w show.c 'int printf(const char*, ...), f(void); int main(void) {{ printf("%d", f()); }}'
        nvcc -arch=sm_90 show.c f.c m?/k.o -o show && ./show""",
        "11",
    )


def test_equal_sources_in_two_folders_share_no_anonymous_namespace(compare):
    compare(
        f"""for n in 1 2; do
          w m$n/k.cu {COUNTER} 'extern int total; static int once = total += ++Count::get().n;'
        done
        k sh -c 'for n in 1 2; do (cd m$n && nvcc -arch=sm_90 -c k.cu); done'
        w show.c 'int total, printf(const char*, ...); int main(void) {{ printf("%d", total); }}'
        nvcc -arch=sm_90 show.c m?/k.o -o show && ./show""",
        "2",
    )


@pytest.mark.parametrize("name", ["ccache", "sccache"])
def test_no_other_cache_answers_in_front_of_the_shims(warm_kiln, tmp_path, name):
    write_files(tmp_path, {f"bin/{name}": "#!/bin/sh\necho stale >f.o\n", "f.c": "int x;"})
    (tmp_path / "bin" / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin{os.pathsep}{warm_kiln.env['PATH']}"}
    warm_kiln("run", "--", "sh", "-c", f"{name} gcc -c f.c", env=env, cwd=tmp_path)
    assert (tmp_path / "f.o").read_bytes().startswith(b"\x7fELF")


def test_toml_is_refused_by_its_depth_and_not_by_its_dots(warm_kiln, tmp_path):
    project = write(tmp_path / "p", {"setup.py": ""})
    deep = "x = " + ("{a" + ".a" * 200 + " = [\n") * 100 + "1" + "]}" * 100
    wide = "x = [" + '"a.b.c", 1.5, ' * 3000 + "]  # " + "." * 3000
    for text, message in ((deep, "nested more than 256 deep"), (wide, "x is an unknown key")):
        (project / "torchkiln.toml").write_text(text)
        assert message in warm_kiln("plan", project, status=2).stderr
