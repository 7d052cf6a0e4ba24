"""The run-time library of on-demand kernels: each way to CUDA, processes, and failures."""

import os
import shutil
import signal
import time

import pytest
from cuda_programs import fill, finish, on_both, toolkit_with

FILL = '#include "cell.h"\ntemplate <int N> __global__ void fill(int* cell) { *cell = N; }\n'

# Each is the first use of the instance `f`. Those that launch nothing are followed by a launch.
ROUTES = {
    "__cudaLaunchKernel": "f<<<1, 1>>>(cell)",
    "cudaLaunchKernel": "cudaLaunchKernel(p, 1, 1, args, 0, 0)",
    "cudaLaunchCooperativeKernel": "cudaLaunchCooperativeKernel(p, 1, 1, args, 0, 0)",
    "cudaLaunchKernelExC": "cudaLaunchKernelEx(&config, f, cell)",
    "cudaFuncGetAttributes": "cudaFuncAttributes a; cudaFuncGetAttributes(&a, f); THEN",
    "cudaFuncGetName": "const char* name; cudaFuncGetName(&name, p); THEN",
    "cudaFuncGetParamInfo": "cudaFuncGetParamInfo(p, 0, &size, &size); THEN",
    "cudaFuncSetAttribute": "cudaFuncSetAttribute(f, kMostShared, 50000); THEN",
    "cudaFuncSetCacheConfig": "cudaFuncSetCacheConfig(f, cudaFuncCachePreferL1); THEN",
    "cudaGetFuncBySymbol": "cudaFunction_t handle; cudaGetFuncBySymbol(&handle, p); THEN",
    "cudaGetKernel": "cudaKernel_t handle; cudaGetKernel(&handle, p); THEN",
    **{
        f"cudaOccupancy{name}": f"cudaOccupancy{name}({arguments}); THEN"
        for name, arguments in {
            "AvailableDynamicSMemPerBlock": "&size, p, 1, 32",
            "MaxActiveBlocksPerMultiprocessor": "&count, p, 32, 0",
            "MaxActiveBlocksPerMultiprocessorWithFlags": "&count, p, 32, 0, 0",
            "MaxActiveClusters": "&count, p, &clustered",
            "MaxPotentialClusterSize": "&count, p, &config",
        }.items()
    },
    "cudaGraphAddKernelNode": "cudaGraphAddKernelNode(&node, graph, 0, 0, &kernel); MAKE; PLAY",
    "cudaGraphKernelNodeSetParams": "ADD; cudaGraphKernelNodeSetParams(node, &kernel); MAKE; PLAY",
    "cudaGraphExecKernelNodeSetParams": (
        "ADD; MAKE; cudaGraphExecKernelNodeSetParams(exec, node, &kernel); PLAY"
    ),
    "cudaGraphAddNode": "cudaGraphAddNode(&node, graph, 0, 0, 0, &any); MAKE; PLAY",
    "cudaGraphNodeSetParams": "ADD; cudaGraphNodeSetParams(node, &any); MAKE; PLAY",
    "cudaGraphExecNodeSetParams": "ADD; MAKE; cudaGraphExecNodeSetParams(exec, node, &any); PLAY",
    "capture": (
        "cudaStream_t s; cudaStreamCreate(&s); "
        "cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); f<<<1, 1, 0, s>>>(cell); "
        "cudaStreamEndCapture(s, &graph); MAKE; PLAY"
    ),
}

ROUTES_PROGRAM = """
__global__ void plain(int*) {}
#define THEN f<<<1, 1>>>(cell)
#define ADD auto first = kernel; first.func = (void*)plain; \\
  cudaGraphAddKernelNode(&node, graph, 0, 0, &first)
#define MAKE cudaGraphInstantiate(&exec, graph, 0)
#define PLAY cudaGraphLaunch(exec, 0)
constexpr auto kMostShared = cudaFuncAttributeMaxDynamicSharedMemorySize;
void Take(int route, void (*f)(int*)) {
  int* cell = NewCell();
  const void* p = (void*)f;
  void* args[] = {&cell};
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {1, 1, 1};
  cudaLaunchConfig_t config{1, 1}, clustered{1, 1, 0, 0, &cluster, 1};
  cudaKernelNodeParams kernel{(void*)p, 1, 1, 0, args};
  cudaGraphNodeParams any{cudaGraphNodeTypeKernel};
  any.kernel.func = (void*)p, any.kernel.gridDim = any.kernel.blockDim = dim3(1);
  any.kernel.kernelParams = args;
  cudaGraph_t graph; cudaGraphExec_t exec; cudaGraphNode_t node; size_t size; int count;
  cudaGraphCreate(&graph, 0);
  switch (route) { CASES }
  Show(cell);
}
void (*const kInstances[])(int*) = {INSTANCES};
int main(int, char** argv) { Take(atoi(argv[1]), kInstances[atoi(argv[1])]); }
"""


@pytest.mark.parametrize(
    "cuda,flag",
    [
        ("stand-in", "-O0"),
        ("stand-in", "--default-stream=per-thread"),
        pytest.param("shared", "-O2", marks=pytest.mark.gpu),
        pytest.param("static", "--default-stream=per-thread", marks=pytest.mark.gpu),
        pytest.param("shared", "-Xcompiler=-D__NV_LEGACY_LAUNCH", marks=pytest.mark.gpu),
    ],
    indirect=["cuda"],
)
def test_every_way_to_cuda_finds_the_kernel(new_program, cuda, flag):
    cases = "\n".join(f"case {n}: {{ {code}; }} break;" for n, code in enumerate(ROUTES.values()))
    instances = ", ".join(f"fill<{n + 100}>" for n in range(len(ROUTES)))
    source = ROUTES_PROGRAM.replace("CASES", cases).replace("INSTANCES", instances)
    program = new_program({"main.cu": FILL + source})
    program.compile("main.cu", flag)
    program.link(cuda, "main.o")
    if not cuda.real:  # Each process still registers its kernel late.
        program.warm("main", "--arch", "9.0")
    for number, call in enumerate(ROUTES):
        run = program.run(number)
        if cuda.real:
            assert (run.values, run.compiles) == ([number + 100], 1), call
        else:
            first = next(use[0] for use in run.uses if use[1] == fill(number + 100))
            assert first.removesuffix("_ptsz") == call.replace("capture", "__cudaLaunchKernel")


# Each argument is an instance to launch, or what to do.
SCRIPTED = """
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <exception>
template <int N> __global__ void broken(int*) { static_assert(N < 0, "not this one"); }
void* Launch(void* number) {
  int* cell = NewCell();
  if (number == (void*)1) fill<1><<<1, 1>>>(cell);
  if (number == (void*)2) fill<2><<<1, 1>>>(cell);
  if (number == (void*)3) broken<3><<<1, 1>>>(cell);
  void* args[] = {&cell};
  if (number == (void*)4 && cudaLaunchKernel((void*)fill<4>, 1, 1, args, 0, 0)) puts("refused");
  Show(cell);
  return 0;
}
int main(int, char** argv) {
  while (const char* word = *++argv) {
    pthread_t threads[8];
    if (!strcmp(word, "threads")) {
      for (long i = 0; i < 8; ++i) pthread_create(threads + i, 0, Launch, (void*)(1 + i % 2));
      for (pthread_t thread : threads) pthread_join(thread, 0);
    } else if (!strcmp(word, "fork")) {  // While a thread waits for the same kernel.
      pthread_create(threads, 0, Launch, (void*)1);
      while (access("compiling", F_OK) != 0) usleep(1000);
      if (fork() == 0) return Launch((void*)1), 0;
      int status = 1;
      wait(&status);
      pthread_join(threads[0], 0);
      if (status != 0) return 4;
    } else if (!strcmp(word, "daemon")) {
      signal(SIGCHLD, SIG_IGN);
      close(0);
    } else if (!strcmp(word, "second-gpu")) {
      cudaSetDevice(1);
    } else if (!strcmp(word, "catch")) {
      try { Launch((void*)3); } catch (const std::exception& e) { dprintf(1, "%s\\n", e.what()); }
    } else {
      Launch((void*)atol(word));
    }
  }
}
"""


@pytest.fixture
def scripted(new_program, cuda):
    program = new_program({"main.cu": FILL + SCRIPTED})
    program.compile("main.cu")
    program.link(cuda, "main.o")
    (program.path / "main.cu").unlink()
    return program


def launched(run, cuda):
    return run.values if cuda.real else [int(name[10]) for name in run.kernels]


@on_both
def test_a_kernel_is_compiled_once_and_logged(scripted, cuda):
    log = scripted.path / "used.txt"
    first = scripted.run(2, 2, 1, TORCHKILN_KERNEL_LOG=log)
    assert launched(first, cuda) == [2, 2, 1]
    assert [line.split(" for ")[0] for line in first.err.splitlines()] == [
        "torchkiln: compiling fill<2> of main.cu",
        "torchkiln: compiling fill<1> of main.cu",
    ]
    again = scripted.run(1, TORCHKILN_KERNEL_LOG=log, CUDA_HOME="/nowhere")
    assert (launched(again, cuda), again.err) == ([1], "")
    assert log.read_text().split() == [fill(2), fill(1), fill(1)]


@on_both
def test_threads_share_a_compile(scripted, cuda):
    run = scripted.run("threads")
    assert (sorted(launched(run, cuda)), run.compiles) == ([1] * 4 + [2] * 4, 2)


@on_both
def test_eight_processes_share_a_compile(scripted, cuda, tmp_path):
    home = toolkit_with(tmp_path / "cuda", cicc=f"echo >>{tmp_path}/runs")
    runs = [finish(process) for process in [scripted.start(1, CUDA_HOME=home) for _ in range(8)]]
    assert [launched(run, cuda) for run in runs] == [[1]] * 8
    assert sum(run.compiles for run in runs) == len((tmp_path / "runs").read_text()) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("cuda", ["shared"], indirect=True)
def test_modules_may_be_loaded_eagerly(scripted):
    assert scripted.run(1, 2, CUDA_MODULE_LOADING="EAGER").values == [1, 2]


def test_a_child_forked_during_a_compile_gets_the_kernel(scripted, tmp_path):
    home = toolkit_with(tmp_path / "cuda", cicc=f"touch {scripted.path}/compiling; sleep 0.3")
    run = scripted.run("fork", CUDA_HOME=home)
    assert (run.kernels, run.compiles) == ([fill(1)] * 2, 1)


def test_a_process_without_stdin_that_ignores_its_children(scripted):
    assert scripted.run("daemon", 1).kernels == [fill(1)]


def test_each_gpu_gets_its_own_code(scripted):
    run = scripted.run(1, "second-gpu", 1, STAND_IN_GPUS="90 86 75 90")
    assert run.kernels == [fill(1)] * 2
    assert [line.split()[-1] for line in run.err.splitlines()] == ["sm_80", "sm_90"]
    assert "for sm_120" in scripted.run(1, STAND_IN_GPUS="120").err
    assert "--arch 7.5" in scripted.run(1, STAND_IN_GPUS="75", ok=False).err
    without = scripted.run(1, STAND_IN_GPUS="", ok=False)
    assert without.out.startswith("error") and without.err == ""


@on_both
def test_a_kernel_that_does_not_compile_is_an_exception(scripted, cuda):
    run = scripted.run("catch", 1)
    assert "broken<3> of main.cu cannot be compiled" in run.out and "not this one" in run.out
    assert launched(run, cuda) == [1]


@on_both
@pytest.mark.parametrize(
    "env,message",
    [
        ({"CUDA_HOME": "/nowhere"}, "--compiler-only"),
        ({"PATH": "/nowhere"}, "put torchkiln on PATH"),
        ({"TORCHKILN_PROGRAM": "/bin/false"}, "ended without an answer (status 1)"),
        ({"TORCHKILN_PROGRAM": "/bin/echo"}, "ended without an answer"),
    ],
)
def test_a_missing_program_is_an_error(scripted, env, message):
    thrown = scripted.run(1, ok=False, **env)
    assert message in thrown.err and thrown.out == ""
    returned = scripted.run(4, ok=False, **env)
    assert message in returned.err and sorted(returned.out.split())[1:] == ["error", "refused"]


def test_a_full_disk_is_an_error(scripted, tmp_path):
    home = toolkit_with(tmp_path / "cuda", cicc='echo "No space left on device" >&2; exit 1')
    assert "No space left on device" in scripted.run(1, ok=False, CUDA_HOME=home).err
    assert scripted.run(1).kernels == [fill(1)]


def test_a_store_that_is_damaged_or_unusable_costs_a_compile(scripted):
    scripted.run(1)
    for table in ("blob-1", "kernel-1"):
        for file in (scripted.store / table).glob("*/*"):
            file.write_bytes(file.read_bytes()[:-3])
        run = scripted.run(1)
        assert (run.kernels, run.compiles) == ([fill(1)], 1)
    assert scripted.run(1, TORCHKILN_CACHE="/dev/null/store").kernels == [fill(1)]


def test_a_damaged_library_is_an_error(scripted):
    data = bytearray((scripted.path / "main").read_bytes())
    data[data.index(b"KILNUNIT") + 20000] ^= 0x55
    (scripted.path / "main").write_bytes(data)
    assert "is damaged" in scripted.run(1, ok=False).err


def test_a_killed_compile_holds_nobody_up(scripted, tmp_path):
    mark = tmp_path / "supplier"
    home = toolkit_with(tmp_path / "cuda", cicc=f"touch {mark}; sleep 100")
    first = scripted.start(1, CUDA_HOME=home)
    while not mark.exists() and first.poll() is None:
        time.sleep(0.02)
    second = scripted.start(1)
    with open(f"/proc/{first.pid}/task/{first.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGKILL)
    assert "signal 9" in finish(first, ok=False).err
    assert finish(second).kernels == [fill(1)]


def test_another_machine_takes_the_kernel_from_the_remote_cache(scripted, tmp_path):
    remote = {"TORCHKILN_REMOTE_CACHE": f"file://{tmp_path}/remote"}
    (tmp_path / "remote").mkdir()
    assert scripted.run(1, **remote).compiles == 1
    shutil.rmtree(scripted.store)
    assert scripted.run(1, CUDA_HOME="/nowhere", **remote).kernels == [fill(1)]


LIBRARY = """
extern "C" void* Address() { return (void*)fill<5>; }
extern "C" void Launch() { int* cell = NewCell(); fill<6><<<1, 1>>>(cell); Show(cell); }
"""
LOADER = """
#include <dlfcn.h>
#include "cell.h"
int main(int, char** argv) {
  while (*++argv) {
    void* library = dlopen(*argv, RTLD_NOW);
    ((void (*)())dlsym(library, "Launch"))();
    dlclose(library);
  }
}
"""
BORROWER = """
#include "cell.h"
extern "C" void* Address();
int main() {
  int* cell = NewCell();
  void* args[] = {&cell};
  cudaLaunchKernel(Address(), 1, 1, args, 0, 0);
  Show(cell);
}
"""


@on_both
@pytest.mark.parametrize("stubs", ["true", "false"])
def test_libraries_that_have_the_same_instance(new_program, cuda, stubs):
    program = new_program({"a.cu": FILL + LIBRARY, "b.cu": FILL + LIBRARY, "main.cpp": LOADER})
    for name in "ab":
        program.compile(f"{name}.cu", f"-static-global-template-stub={stubs}")
        flags = ["-shared", "-s", "-Wl,--gc-sections"]
        program.link(cuda, f"{name}.o", *flags, output=f"lib{name}.so")
    program.compile("main.cpp")
    program.link(cuda, "main.o")
    run = program.run("./liba.so", "./libb.so", "./libb.so", "./liba.so")
    assert launched(run, cuda) == [6] * 4


@on_both
def test_an_address_from_another_library(new_program, cuda):
    program = new_program({"a.cu": FILL + LIBRARY, "main.cpp": BORROWER})
    program.compile("a.cu")
    library = program.link(cuda, "a.o", "-shared", output="liba.so")
    program.compile("main.cpp")
    program.link(cuda, "main.o", library)
    assert launched(program.run(), cuda) == [5]
    # Code that was compiled without the option cannot ask for the kernel.
    program.compile("main.cpp", kernels="all")
    program.link(cuda, "main.o", library)
    assert program.run(ok=False).out.startswith("error")
