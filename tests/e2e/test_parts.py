"""Ordinary builds of sources with many kernels, which are compiled in parts."""

import json
import re

import pytest
from cuda_programs import Project, on_both

# A loop to unroll counts towards the size of a template.
HEAVY = """
template <int N> __global__ void NAME(int* cell) {
  int sum = N;
#pragma unroll
  for (int i = 0; i < 2; ++i) sum += 100 * i;
#pragma unroll
  for (int i = 0; i < 2; ++i) sum -= 100 * i;
#pragma unroll
  for (int i = 1; i < 2; ++i) { EXTRA; }
  *cell = sum;
}
"""
MAIN = """
#include "cell.h"
#include <utility>
__device__ int tally;
__device__ __noinline__ int Twice(int x) { return 2 * x; }
__global__ void plain(int* cell) { *cell = ++tally; }
template <int N> __global__ void light(int* cell) { *cell = N + tally; }
KERNELS
template <int... N> void LaunchAll(int* cell, std::integer_sequence<int, N...>) {
  ((first<N><<<1, 1>>>(cell), Show(cell), second<N><<<1, 1, 16>>>(cell), Show(cell)), ...);
}
int main() {
  int* cell = NewCell();
  plain<<<1, 1>>>(cell), Show(cell);
  light<5><<<1, 1>>>(cell), Show(cell);
  LaunchAll(cell, std::make_integer_sequence<int, 48>());
}
"""
STATIC_SHARED = "__shared__ volatile char own[3]; own[threadIdx.x] = 1; sum += own[0] - 1"
DYNAMIC_SHARED = "extern __shared__ volatile int rest[]; rest[0] = 1000; sum += rest[0]"


def source(first=STATIC_SHARED, second=DYNAMIC_SHARED):
    bodies = {"first": first, "second": second}
    kernels = (HEAVY.replace("NAME", name).replace("EXTRA", code) for name, code in bodies.items())
    return {"main.cu": MAIN.replace("KERNELS", "".join(kernels))}


@on_both
def test_parts_have_the_code_of_the_whole_and_run(new_program, cuda):
    program = new_program(source())
    said = program.compile(
        "main.cu", "-Xptxas=-v", "-lineinfo", kernels="all", options=["--verify"]
    )
    assert "96 of its 98 kernels are compiled in 4 parts" in said and "compiled whole" not in said
    assert len(re.findall("Compiling entry function", said)) == 2 * 98
    assert b"main-part4.cu" in (program.path / "main.o").read_bytes()
    program.link(cuda, "main.o")
    run = program.run(PATH="/nowhere")
    if cuda.real:
        assert run.values == [1, 6, *(n + more for n in range(48) for more in (0, 1000))]
    else:
        assert len(set(run.kernels)) == 98 and len({module for *_, module in run.uses}) == 5


@pytest.mark.parametrize(
    "code,message",
    [
        ("sum = Twice(sum)", "48 of its 98 kernels are compiled in 2 parts"),
        ("if (N == 7) sum += tally", "compiled whole, since the code of its kernels could depend"),
    ],
)
def test_kernels_that_refer_to_their_module_stay_in_it(new_program, code, message):
    program = new_program(source(first="", second=code))
    assert message in program.compile("main.cu", "-arch=sm_90", kernels="all", options=["--verify"])


def test_an_edit_repeats_ptxas_for_its_template_and_gives_a_cold_builds_bytes(
    new_program, kiln, tmp_path
):
    program = new_program(source("sum += 1", "sum += 2"))
    program.compile("main.cu", "-arch=sm_90", kernels="all")
    edited = source("sum += 1", "sum += 3")
    (program.path / "main.cu").write_text(edited["main.cu"])
    program.compile("main.cu", "-arch=sm_90", kernels="all", options=["--trace", "trace.json"])
    events = json.loads((program.path / "trace.json").read_text())["traceEvents"]
    ran = [e["name"] for e in events if e.get("args", {}).get("outcome") == "ran"]
    assert sum(name.startswith("ptxas") for name in ran) == 2

    cold = Project(kiln, tmp_path / "cold", edited)
    cold.compile("main.cu", "-arch=sm_90", kernels="all", options=["-j", "1"])
    assert (cold.path / "main.o").read_bytes() == (program.path / "main.o").read_bytes()
