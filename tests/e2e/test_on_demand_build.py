"""--kernels and `warm`: what waits, what is compiled whole, and the way to production."""

import sys
import zipfile

import pytest
from cuda_programs import Project, fill, on_both
from python_projects import cuda_project, environment_like_ours
from small_torch import finding
from tiny_kernel import write_kernel

FILL = '#include "cell.h"\ntemplate <int N> __global__ void fill(int* cell) { *cell = N; }\n'


def main(*launches):
    steps = "".join(f"  {launch}; Show(cell);\n" for launch in launches)
    return f"int main() {{\n  int* cell = NewCell();\n{steps}}}\n"


ODD = (
    FILL
    + """
template __global__ void fill<1>(int*);
template <> __global__ void fill<2>(int* cell) { *cell = -2; }
namespace { template <class F> __global__ void apply(F f, int* cell) { *cell = f(); } }
namespace outer { inline namespace v1 { extern "C++" {
template <class T, int N = int{3}> static __global__ void __launch_bounds__(64) own(T* cell) {
  static int calls;
  if (++calls > N) goto end;
  *cell = 10 * calls;
end:;
} } } }
__device__ const int kSquares[] = {0, 1, 4, 9};
__device__ int never_named;
template <class... T> __global__ void look(int* cell, T... i) {
  static const int cubes[] = {0, 1, 8, 27};
  const int at[] = {i...};
  *cell = kSquares[at[0]] + cubes[at[1]];
}
template <class T> __global__ void named(int* cell) { *cell = T::kValue; }
void First(int* cell) { struct S { enum { kValue = 7 }; }; fill<S::kValue><<<1, 1>>>(cell); }
"""
    + main(
        "fill<1><<<1, 1>>>(cell)",
        "fill<2><<<1, 1>>>(cell)",
        "apply<<<1, 1>>>([] __device__() { return 3; }, cell)",
        "apply<<<1, 1>>>([] __device__() { return 4; }, cell)",
        "outer::own<<<1, 1>>>(cell)",
        "outer::own<<<1, 1>>>(cell)",
        "look<<<1, 1>>>(cell, 2, 3)",
        "First(cell)",
    )
)


@on_both
@pytest.mark.parametrize(
    "flags",
    [
        ["-std=c++14", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"],
        ["-std=c++20", "-lineinfo", "-g", "-O3", "-arch=sm_90a"],
    ],
)
def test_unusual_kernels_wait_and_run(new_program, cuda, flags):
    program = new_program({"main.cu": ODD})
    assert "6 of its 6 kernel instances wait" in program.compile(
        "main.cu", "--extended-lambda", *flags
    )
    program.link(cuda, "main.o")
    run = program.run()
    assert run.values == [1, -2, 3, 4, 10, 20, 31, 7] or not cuda.real
    if not cuda.real:
        assert len(run.kernels) == 8 and len(set(run.kernels)) == 7
    assert program.warm("main", "--arch", "9.0")["steps"]["run"] == 0


WRAPPERS = """\
#include "cell.h"
template <int N> struct Kernel {
  struct Params { int* cell; };
  static __device__ void run(Params p) { *p.cell = N; }
};
__global__ void one(Kernel<1>::Params p) { Kernel<1>::run(p); }
__global__ void two(typename Kernel<2>::Params p) { Kernel<2>::run(p); }
__global__ void plain(int* cell) { *cell = 3; }
""" + main("two<<<1, 1>>>({cell})", "one<<<1, 1>>>({cell})", "plain<<<1, 1>>>(cell)")


@on_both
def test_generated_kernels_that_wrap_a_class_template_wait(new_program, cuda):
    program = new_program({"main.cu": WRAPPERS})
    assert "2 of its 2 kernel instances wait" in program.compile("main.cu")
    program.link(cuda, "main.o")
    run = program.run()
    assert run.values == [2, 1, 3] if cuda.real else len(set(run.kernels)) == 3
    assert program.warm("main", "--arch", "9.0")["steps"]["run"] == 0


PUT = "template <int N> __global__ void put(int*) { STATE = N; }\n"
GET = "template <int N> __global__ void get(int* cell) { *cell = STATE + N; }\n"
BOTH = ["put<5><<<1, 1>>>(cell); get<1><<<1, 1>>>(cell)"]
UPLOAD = ["int five = 5; cudaMemcpyToSymbol(tally, &five, 4); get<1><<<1, 1>>>(cell)"]
PLAIN = ["five<<<1, 1>>>(); get<1><<<1, 1>>>(cell)"]
INSEPARABLE = {
    "constant": ("__constant__ int tally;", "tally", GET, UPLOAD, "host code may use"),
    "const": ("__constant__ const int tally[2] = {};", "tally[*cell]", GET, UPLOAD, "host code"),
    "managed": ("__managed__ int tally;", "tally", PUT + GET, BOTH, "host code may use"),
    "plain kernel": (
        "__device__ int tally; __global__ void five() { tally = 5; }",
        "tally",
        GET,
        PLAIN,
        "may share the variable tally",
    ),
    "function table": (
        "__device__ int Five() { return 5; } __device__ int (*const table[])() = {Five, Five};",
        "table[*cell]()",
        GET,
        ["get<1><<<1, 1>>>(cell)"],
        "takes the address of Five()",
    ),
}


@on_both
@pytest.mark.parametrize("case", INSEPARABLE)
def test_state_that_the_build_sees_keeps_a_source_whole(new_program, cuda, case):
    declaration, state, kernels, launches, why = INSEPARABLE[case]
    source = f'#include "cell.h"\n{declaration}\n{kernels.replace("STATE", state)}'
    program = new_program({"main.cu": source + main(*launches)})
    said = program.compile("main.cu", "-arch=sm_90")
    assert "main.cu: compiled whole, since" in said and why in said
    program.link(cuda, "main.o")
    run = program.run(PATH="/nowhere")
    assert run.values == [6] if cuda.real else run.kernels


SHARED = {
    "variable": ("__device__ int tally;", "tally"),
    "static local": ("__device__ inline int& State() { static int s; return s; }", "State()"),
    "variable template": ("template <class T> __device__ T tally;", "tally<int>"),
    "mutable member": ("struct S { mutable int n; }; __device__ const S tally{1};", "tally.n"),
    "virtual function": (
        """struct Base { __device__ virtual int Get() = 0; };
        struct Five : Base { __device__ int Get() override { return 5; } };
        __device__ inline void* operator new(size_t, int* at) { return at; }
        template <int N> __global__ void put(int* cell) { new (cell + 2) Five; }""",
        "((Base*)(cell + 2))->Get()",
    ),
}


@on_both
@pytest.mark.parametrize("case", SHARED)
def test_instances_that_share_state_come_in_one_module(new_program, cuda, case):
    declaration, state = SHARED[case]
    kernels = (GET if "put" in declaration else PUT + GET).replace("STATE", state)
    source = f"{FILL}{declaration}\n{kernels}" + main("fill<9><<<1, 1>>>(cell)", *BOTH)
    program = new_program({"main.cu": source})
    assert "3 of its 3 kernel instances wait" in program.compile("main.cu", "-arch=sm_90")
    program.link(cuda, "main.o")
    run = program.run()
    assert run.compiles == 2
    if cuda.real:
        assert run.values == [9, 6]
    else:
        alone, put, get = (module for _, _, module in run.uses)
        assert alone != put == get


@pytest.mark.parametrize(
    "flag,why",
    [("-rdc=true", "-rdc"), ("-G", "-G"), ("-std=c++11", "C++14"), ("-Xcompiler=-flto", "-flto")],
)
def test_options_that_keep_a_source_whole(new_program, flag, why):
    program = new_program({"main.cu": FILL + main("fill<1><<<1, 1>>>(cell)")})
    said = program.compile("main.cu", "-arch=sm_90", flag)
    assert why in next(line for line in said.splitlines() if "compiled whole, since" in line)
    assert b"KILNUNIT" not in (program.path / "main.o").read_bytes()


def test_an_error_outside_the_kernels_is_reported_as_ever(new_program):
    program = new_program({"main.cu": FILL + main("fill<1><<<1, 1>>>(typo)")})
    said = program.compile("main.cu", "-arch=sm_90", status=2)
    assert 'identifier "typo" is undefined' in said and "__kiln" not in said


THREE = FILL + "__global__ void plain(int* cell) { *cell = 0; }\n"
THREE += """int main(int, char** argv) {
  void (*kernels[])(int*) = {plain, fill<1>, fill<2>, fill<3>};
  for (int* cell = NewCell(); *++argv; Show(cell)) kernels[atoi(*argv)]<<<1, 1>>>(cell);
}"""


@on_both
def test_a_recorded_workload_runs_without_a_compiler(new_program, cuda):
    program = new_program({"main.cu": THREE})
    program.compile("main.cu")
    program.link(cuda, "main.o")
    log = program.path / "used.txt"
    program.run(0, 2, TORCHKILN_KERNEL_LOG=log)
    log.write_bytes(b"\xef\xbb\xbf# training\r\n\r\n" + log.read_bytes().replace(b"\n", b"\r\n"))
    assert "2 of its 3 kernel instances wait" in program.compile("main.cu", kernels="used.txt")
    program.link(cuda, "main.o")
    bare = {"PATH": "/nowhere", "TORCHKILN_CACHE": "/nowhere"}
    run = program.run(0, 2, TORCHKILN_KERNEL_LOG=program.path / "again.txt", **bare)
    assert run.values == [0, 2] if cuda.real else run.kernels == ["_Z5plainPi", fill(2)]
    assert (program.path / "again.txt").read_text() == fill(2) + "\n"
    assert f"the kernel {fill(3)} was left" in program.run(3, ok=False, **bare).err


def test_warm_fills_the_store(new_program, cuda):
    program = new_program({"main.cu": THREE, "one.txt": f"{fill(1)}\n_Z5otherv\n"})
    program.compile("main.cu")
    program.link(cuda, "main.o")
    some = program.warm("main", "--arch", "9.0", "--kernels", "one.txt")
    assert some["kernels"] == {"total": 4, "compiled": 2} and "_Z5otherv" in some["messages"]
    assert program.warm("main", "--arch", "8.6;9.0")["kernels"] == {"total": 4, "compiled": 4}
    again = program.warm("main", "--arch", "8.0;9.0", "--offline", CUDA_HOME="/nowhere")
    assert (again["kernels"]["compiled"], again["steps"]["run"]) == (4, 0)
    run = program.run(1, 2, 3, CUDA_HOME="/nowhere", STAND_IN_GPUS="86 90")
    assert run.kernels == [fill(1), fill(2), fill(3)]
    assert "--arch 7.5" in program.warm("main", "--arch", "7.5", status=2)["messages"]
    missing = program.warm("main", "--arch", "12.0", "--offline", CUDA_HOME="/nowhere", status=1)
    assert "was not found" in missing["messages"]


def test_warm_goes_on_past_a_kernel_that_does_not_compile(new_program, cuda):
    source = THREE.replace("*cell = N;", 'static_assert(N != 2, "two"); *cell = N;')
    program = new_program({"main.cu": source})
    program.compile("main.cu", "-arch=sm_90")
    program.link(cuda, "main.o")
    report = program.warm("main", "--arch", "9.0", "-j", "1", status=1)
    assert report["kernels"] == {"total": 4, "compiled": 3}
    assert "fill<2> of main.cu cannot be compiled" in report["messages"]


def test_an_object_depends_on_neither_its_folder_nor_the_cache(new_program, kiln, tmp_path):
    files = {"main.cu": THREE, "used.txt": fill(2)}
    first, second = new_program(files), Project(kiln, tmp_path / "elsewhere", files)
    first.compile("main.cu", kernels="used.txt")
    second.compile("main.cu", kernels="used.txt", options=["-j", "1"])
    assert (first.path / "main.o").read_bytes() == (second.path / "main.o").read_bytes()


@pytest.mark.parametrize(
    "text,message", [(None, "on-demand"), ("_Z1av\nvoid fill<1>(int*)\n", "used.txt:2")]
)
def test_a_bad_list_is_refused(new_program, text, message):
    program = new_program({"main.cu": THREE, **({"used.txt": text} if text else {})})
    assert message in program.compile("main.cu", kernels="used.txt", status=2)


LAUNCHER = """
template <int N> __global__ void fill(int* cell) { *cell = N; }
extern "C" void launch(int* cell) { fill<1><<<1, 1>>>(cell); fill<2><<<1, 1>>>(cell); }
"""


def test_a_package_from_its_build_to_its_doctor(warm_kiln, tmp_path):
    folder = cuda_project(tmp_path / "demo", kernels={"kernel.cu": LAUNCHER})
    (folder / "torchkiln.toml").write_text('kernels = "on-demand"\n')
    options = ["--arch", "9.0", "-o", tmp_path / "dist"]
    assert warm_kiln.json("build", folder, "--kernels", "all", *options)["kernels"]["compiled"] == 2
    built = warm_kiln.json("build", folder, *options)
    assert built["kernels"] == {"total": 2, "compiled": 0} and built["steps"]["fallback"] == 0
    (wheel,) = built["outputs"]
    waiting = finding(warm_kiln.json("audit", wheel, "--arch", "9.0"), "kernels-waiting")
    assert "2 of its 2 kernels wait" in waiting["message"]
    report = warm_kiln.json("audit", wheel, "--arch", "7.5", env={"CUDA_HOME": "/no"}, status=1)
    assert finding(report, "gpu-not-covered") and finding(report, "kernels-need-compiler")

    python = environment_like_ours(tmp_path / "env")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(next((tmp_path / "env").glob("lib/*/site-packages")))
    assert finding(warm_kiln.json("doctor", "demo", "--python", python), "kernels-waiting")
    warmed = warm_kiln.json("warm", "Demo", "--python", python, "--arch", "9.0")
    assert warmed["kernels"] == {"total": 2, "compiled": 2}
    assert warm_kiln.json("warm", wheel, "--arch", "9.0")["steps"]["run"] == 0


def test_a_hub_kernel_with_a_list(warm_kiln, tmp_path):
    source = LAUNCHER + 'extern "C" int answer() { return 42; }\n'
    folder = write_kernel(tmp_path / "kernel", {"csrc/answer.cu": source, "used.txt": fill(2)})
    options = ["--kernels", folder / "used.txt", "--arch", "8.0;9.0", "-o", tmp_path / "dist"]
    built = warm_kiln.json("build", folder, "--backend", "cuda", *options)
    assert built["kernels"] == {"total": 2, "compiled": 1}
    assert warm_kiln.json("warm", built["outputs"][0], "--arch", "8.0")["kernels"]["compiled"] == 2


JIT = """
import torch, torch.utils.cpp_extension as ext
module = ext.load_inline("waits", "void launch(long cell);", '''
template <int N> __global__ void fill(int* cell) { *cell = N; }
void launch(long cell) { fill<7><<<1, 1>>>((int*)cell); }''', functions=["launch"])
cell = torch.zeros(1, dtype=torch.int32, device="cuda")
module.launch(cell.data_ptr())
print(cell.item())
"""


@pytest.mark.gpu
@pytest.mark.parametrize("cuda", ["shared"], indirect=True)
def test_a_jit_module_under_run(warm_kiln, cuda, tmp_path):
    env = {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    result = warm_kiln("run", "--kernels", "on-demand", "--", sys.executable, "-c", JIT, env=env)
    assert result.stdout.split()[-1] == "7" and "compiling fill<7>" in result.stderr
