"""`torchkiln audit`. Where it can, each test also asks the real loader, which must agree."""

import json
import resource
import shutil
import struct
import subprocess
import sys
import zipfile

import pytest
from native_files import fatbin, macho, offload_bundle, section_source, shared_library, wheel
from small_torch import (
    MACHINE,
    PYTHON,
    TAG,
    USES_TORCH,
    codes,
    driver,
    extension,
    finding,
    named_library,
    without_driver,
)


@pytest.fixture
def audit(warm_kiln, small_torch):
    def run(path, *args, status=0, **options):
        arguments = [path, "--python", small_torch.python, *args]
        return warm_kiln.json("audit", *arguments, status=status, **options)

    return run


def with_kernels(path, *fatbins, flags=()):
    return extension(path, section_source(".nv_fatbin", b"".join(fatbins)), *flags)


def test_a_sound_extension_only_needs_torch_imported_first(audit, small_torch, tmp_path):
    module = extension(tmp_path / "ext.so", USES_TORCH, small_torch.c10, "-s")
    assert small_torch.load_error(module) == ""
    report = audit(module)
    assert [f["code"] for f in report["findings"]] == ["import-torch-first"]
    assert set(report["findings"][0]) >= {"code", "severity", "file", "message", "hint"}
    assert report["files"][0]["torch_abi"] == "unstable"
    assert report["gpu_archs"] == []


@pytest.mark.parametrize("split", [False, True])
def test_a_build_of_torch_is_judged_by_its_own_libraries(audit, small_torch, tmp_path, split):
    package = tmp_path / "out/torch"
    libraries = tmp_path / "lib" if split else package / "lib"
    c10 = named_library(libraries / "libc10.so", "int only_here(void) { return 1; }")
    link = (c10, "-Wl,-rpath,$ORIGIN/lib")
    extension(
        package / "ext.so", 'extern "C" int only_here(); int f() { return only_here(); }', *link
    )
    if split:
        (package / "lib").symlink_to(libraries)
    assert codes(audit(package.parent)) == []
    extension(package / "ext.so", USES_TORCH, *link)  # Only the installed Torch has that.
    (found,) = (f for f in audit(package.parent, status=1)["findings"] if f["severity"] == "error")
    assert found["symbols"] == ["_ZN3c106answerEv"]


def test_none_of_the_audited_code_runs(audit, tmp_path):
    source = '#include <stdio.h>\n__attribute__((constructor)) void f() { fopen(MARK, "w"); }'
    audit(shared_library(tmp_path / "a.so", source, f'-DMARK="{tmp_path}/ran"'))
    assert not (tmp_path / "ran").exists()


def test_the_other_string_abi_is_told_by_its_twin_symbol(audit, small_torch, tmp_path):
    source = """#include <string>
    namespace c10 { struct SourceLocation {}; }
    namespace c10 { struct Error { Error(SourceLocation, std::string); }; }
    void fail() { c10::Error({}, "x"); }"""
    module = extension(tmp_path / "ext.so", source, small_torch.c10, "-D_GLIBCXX_USE_CXX11_ABI=0")
    report = audit(module, status=1)
    assert codes(report) == ["string-abi"]
    found = finding(report, "string-abi")
    assert found["symbols"] == ["_ZN3c105ErrorC1ENS_14SourceLocationESs"]
    assert found["symbols"][0] in small_torch.load_error(module)
    assert "built with _GLIBCXX_USE_CXX11_ABI=0, but libc10.so" in found["message"]


def test_a_changed_signature_shows_wanted_and_offered(audit, small_torch, tmp_path):
    source = "namespace c10::cuda { void SetDevice(signed char); }\n"
    source += "void f() { c10::cuda::SetDevice(0); }"
    module = extension(tmp_path / "ext.so", source, small_torch.c10)
    assert "undefined symbol: _ZN3c104cuda9SetDeviceEa" in small_torch.load_error(module)
    found = finding(audit(module, status=1), "changed-signature")
    assert "wanted:  c10::cuda::SetDevice(signed char)\n" in found["message"]
    assert "offered: c10::cuda::SetDevice(signed char, bool)" in found["message"]
    assert "rebuild" in found["hint"]


@pytest.mark.parametrize(
    ("declaration", "call", "links_torch", "code"),
    [
        ("namespace c10 { void gone(); }", "c10::gone", True, "torch-mismatch"),
        ("namespace c10 { int answer(); }", "c10::answer", False, "not-linked"),
        ('extern "C" void PyFrom_TheFuture();', "PyFrom_TheFuture", False, "python-mismatch"),
        ("void launch_kernel();", "launch_kernel", True, "undefined-symbol"),
    ],
)
def test_other_undefined_symbols(
    audit, small_torch, tmp_path, declaration, call, links_torch, code
):
    source = f"{declaration}\nvoid f() {{ {call}(); }}"
    module = extension(tmp_path / "ext.so", source, *[small_torch.c10] * links_torch)
    assert "undefined symbol" in small_torch.load_error(module)
    report = audit(module, status=1)
    assert codes(report) == [code]
    assert call in finding(report, code)["message"]


def test_another_cuda_major(audit, small_torch, tmp_path):
    cudart = named_library(tmp_path / "cuda" / "libcudart.so.12")
    module = extension(tmp_path / "ext.so", USES_TORCH, small_torch.c10, cudart)
    assert "libcudart.so.12: cannot open" in small_torch.load_error(module)
    report = audit(module, status=1)
    assert codes(report) == ["cuda-major"]
    assert "libcudart.so.13" in finding(report, "cuda-major")["message"]


@without_driver
def test_no_driver_is_not_a_bad_file_and_hides_no_other_fault(audit, small_torch, tmp_path):
    source = 'extern "C" int cuInit(int);\nvoid f() { cuInit(0); }\n'
    stub = driver(tmp_path / "driver")
    report = audit(extension(tmp_path / "ext.so", source, stub))
    assert codes(report, "warning") == ["no-driver"]
    assert "no NVIDIA driver on this machine" in finding(report, "no-driver")["message"]
    broken = extension(tmp_path / "ext.so", source + "void lost(); void g() { lost(); }", stub)
    assert finding(audit(broken, status=1), "undefined-symbol")["symbols"] == ["_Z4lostv"]


def test_a_missing_version_names_the_symbols_and_the_copy_that_wins(audit, small_torch, tmp_path):
    def provider(folder, script):
        (tmp_path / "map").write_text(script)
        flag = f"-Wl,--version-script,{tmp_path}/map"
        return named_library(tmp_path / folder / "libv.so.1", "int old, fresh;", flag)

    new = provider("new", "V_1 { old; }; V_2 { fresh; };")
    old = provider("old", "V_1 { global: old; local: *; };")
    source = "extern int fresh; int* use = &fresh;"
    module = extension(
        tmp_path / "ext.so", source, new, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/new"
    )
    assert audit(module)["findings"] == []
    shadow = {"LD_LIBRARY_PATH": str(old.parent)}
    assert "version `V_2' not found" in small_torch.load_error(module, **shadow)
    report = audit(module, status=1, env=shadow)
    assert codes(report) == ["missing-version"]
    assert "fresh@V_2" in report["findings"][0]["message"]
    assert str(old) in report["findings"][0]["message"]


def test_a_newer_glibc_than_this_one(audit, small_torch, tmp_path):
    (tmp_path / "map").write_text("GLIBC_2.99 { novelty; };")
    libc = named_library(
        tmp_path / "libm.so.6", "int novelty;", f"-Wl,--version-script,{tmp_path}/map"
    )
    module = extension(
        tmp_path / "m" / "ext.so", "extern int novelty; int* p = &novelty;", libc, "-s"
    )
    assert "GLIBC_2.99' not found" in small_torch.load_error(module)
    report = audit(module, "--manylinux", "manylinux_2_28", status=1)
    assert codes(report) == ["manylinux", "missing-version"]
    assert report["manylinux"] == "manylinux_2_99"
    assert report["files"][0]["manylinux_symbols"] == ["novelty@GLIBC_2.99"]


@pytest.mark.parametrize(("tags", "loads"), [("disable", True), ("enable", False)])
def test_an_rpath_is_inherited_and_a_runpath_is_not(audit, small_torch, tmp_path, tags, loads):
    inner = named_library(tmp_path / "lib" / "libinner.so")
    outer = named_library(tmp_path / "lib" / "libouter.so", "", inner)
    module = extension(tmp_path / "ext.so", "", outer, f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/lib")
    assert (small_torch.load_error(module) == "") == loads
    assert codes(audit(module, status=int(not loads))) == ([] if loads else ["missing-library"])


def test_a_wheel_is_judged_as_installed_and_its_plugins_may_be_for_elsewhere(
    audit, small_torch, tmp_path
):
    helper = named_library(tmp_path / "libhelper.so")
    absent = named_library(tmp_path / "libabsent.so")
    rpath = "-Wl,-rpath,$ORIGIN/../p.libs:$ORIGIN/../torch/lib"
    files = {
        "p/ext.so": extension(tmp_path / "ext.so", USES_TORCH, helper, small_torch.c10, rpath),
        "p.libs/libhelper.so": helper,
        "p/plugin.so": shared_library(tmp_path / "plugin.so", "", "-Wl,--no-as-needed", absent),
    }
    contents = {name: path.read_bytes() for name, path in files.items()}
    report = audit(wheel(tmp_path / f"p-1-{TAG}.whl", contents))
    assert [(f["code"], f["file"]) for f in report["findings"]] == [
        ("missing-library", "p/plugin.so")
    ]
    del contents["p.libs/libhelper.so"]
    assert "missing-library" in codes(audit(wheel(tmp_path / f"p-1-{TAG}.whl", contents), status=1))


def test_a_wheels_claims(audit, tmp_path):
    source = 'extern "C" void PyModule_AddObjectRef(), explicit_bzero();\n'
    source += "void f() { PyModule_AddObjectRef(); explicit_bzero(); }"
    files = {"p/ext.so": extension(tmp_path / "ext.so", source, "-s", "-w").read_bytes()}

    def errors(tag, metadata=""):
        path = wheel(tmp_path / f"p-1-{tag}_{MACHINE}.whl", files, metadata)
        return codes(audit(path, status=1))

    assert errors("cp39-abi3-manylinux_2_28") == ["python-abi"]
    assert errors("cp310-abi3-manylinux2014") == ["manylinux"]
    assert errors("cp38-cp38-linux") == ["python-mismatch"]
    assert errors(f"{PYTHON}-{PYTHON}-linux", "Requires-Dist: torch (>=2.4,<2.9)\n") == [
        "torch-requirement"
    ]
    sound = wheel(
        tmp_path / f"p-1-cp310-abi3-manylinux_2_28_{MACHINE}.whl",
        files,
        "Requires-Dist: torch==2.11.*\n",
    )
    assert audit(sound)["findings"] == []


def test_torchs_stable_abi(audit, tmp_path):
    module = extension(
        tmp_path / "ext.so", 'extern "C" void torch_from_blob(); auto p = torch_from_blob;'
    )
    assert (
        audit(module, "--policy-only", "--torch-stable-abi=2.11")["files"][0]["torch_abi"] == "2.11"
    )
    assert codes(audit(module, "--policy-only", "--torch-stable-abi=2.10", status=1)) == [
        "torch-abi"
    ]


def test_hopper_only_code_will_not_launch_on_blackwell(audit, tmp_path):
    module = with_kernels(tmp_path / "ext.so", fatbin("sm_90a", "compute_90a"))
    assert audit(module, "--arch", "9.0")["gpu_archs"] == ["9.0a+PTX"]
    found = finding(audit(module, "--arch", "12.0", status=1), "gpu-not-covered")
    assert "--arch 12.0" in found["hint"]


def test_coverage_is_judged_for_each_fat_binary(audit, tmp_path):
    module = with_kernels(
        tmp_path / "ext.so", fatbin("sm_80", "sm_90", "compute_90"), fatbin("sm_90a")
    )
    assert audit(module, "--arch", "Hopper")["gpu_archs"] == ["8.0", "9.0+PTX", "9.0a"]
    report = audit(module, "--arch", "12.0", status=1)
    assert "1 of its 2 fat binaries" in finding(report, "gpu-partly-covered")["message"]


def test_the_gpu_and_driver_present_are_the_default(audit, tmp_path):
    module = with_kernels(tmp_path / "ext.so", fatbin("sm_80", "compute_80", ptx_version=(8, 7)))

    def on(cuda, arch, status):
        folder = driver(tmp_path / f"{cuda}-{arch}", cuda, arch).parent
        report = audit(module, status=status, env={"LD_LIBRARY_PATH": str(folder)})
        return [f["code"] for f in report["findings"]]

    assert on(12040, 86, 0) == []
    assert on(12080, 90, 0) == ["gpu-through-ptx"]
    assert on(12040, 90, 1) == ["driver-too-old"]
    assert on(12080, 75, 1) == ["gpu-not-covered"]


@pytest.mark.parametrize("compressed", [False, True])
def test_amd_code_objects(audit, tmp_path, compressed):
    bundle = offload_bundle("gfx90a:xnack-", "gfx942", compressed=compressed)
    module = extension(
        tmp_path / "ext.so", section_source(".hip_fatbin", bundle + bytes(9) + bundle)
    )
    assert audit(module, "--arch", "gfx90a")["gpu_archs"] == ["gfx90a:xnack-", "gfx942"]
    assert codes(audit(module, "--arch", "gfx1100", status=1)) == ["gpu-not-covered"]


def test_a_folder_of_variants_without_one_for_this_torch(audit, small_torch, tmp_path):
    def add(torch, source):
        folder = tmp_path / "build" / f"{torch}-cu130-{MACHINE}-linux"
        extension(folder / "ext.abi3.so", source, small_torch.c10)
        (folder / "metadata.json").write_text('{"backend": {"type": "cuda"}}')

    add("torch210-cxx11", "namespace c10 { void gone(); } auto p = c10::gone;")
    report = audit(tmp_path, status=1)
    assert codes(report) == ["no-variant"]
    found = finding(report, "no-variant")
    assert "is for Torch 2.10" in found["message"]
    assert "torchkiln build" in found["hint"] and "stable-abi" in found["hint"]
    add("torch-stable-abi210", "")
    assert codes(audit(tmp_path)) == []
    add("torch-stable-abi210", USES_TORCH)
    assert codes(audit(tmp_path, status=1)) == ["torch-abi"]


def test_leaked_paths_and_unique_symbols(audit, tmp_path):
    source = "inline int& counter() { static int n; return n; }\nint f() { return counter(); }\n"
    source += 'const char* names[] = {"a", "/home/builder/op.cu"};'
    module = extension(tmp_path / "ext.so", source, "-Wl,-rpath,/home/builder/lib")
    report = audit(module)
    assert codes(report, "warning") == ["build-path", "unique-symbols"]
    assert "/home/builder/op.cu" in finding(report, "source-path")["message"]
    assert codes(audit(extension(module, source, "-fno-gnu-unique")), "warning") == []


def test_mach_o(audit, tmp_path):
    needed = ["/opt/homebrew/lib/libomp.dylib", "@rpath/libc10.dylib", "/usr/lib/libSystem.B.dylib"]
    module = macho((14, 0), needed, ["/Users/builder/lib"], ["_PyObject_GetDictPtr"])
    report = audit(
        wheel(tmp_path / "p-1-cp39-abi3-macosx_11_0_arm64.whl", {"p/ext.so": module}), status=1
    )
    assert codes(report) == ["install-name", "macos-version", "python-abi"]
    assert codes(report, "warning") == ["build-path", "other-platform"]
    assert report["files"][0]["macos"] == "14.0"
    assert not report["loading_checked"]


def test_an_environment(warm_kiln, small_torch, tmp_path):
    environment = small_torch.copy(tmp_path / "env")
    assert warm_kiln.json("audit", environment.root)["findings"] == []
    extension(
        environment.site / "p/ext.so",
        "namespace c10 { void gone(); } auto p = c10::gone;",
        small_torch.c10,
    )
    report = warm_kiln.json("audit", environment.root, status=1)
    assert finding(report, "torch-mismatch")["file"] == "p/ext.so"


def test_the_real_torch_environment_has_no_error(warm_kiln):
    report = warm_kiln.json("audit", sys.prefix, "--arch", "9.0")
    assert codes(report) == []
    assert "9.0a" in report["gpu_archs"]


def test_a_real_torchvision_made_for_another_torch(warm_kiln, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--only-binary=:all:",
        "--retries=1",
    ]
    if subprocess.run([*command, "-qd", tmp_path, "torchvision==0.20.1"]).returncode != 0:
        pytest.skip("torchvision 0.20.1 cannot be downloaded for this Python")
    report = warm_kiln.json("audit", next(tmp_path.glob("*.whl")), status=1)
    assert set(codes(report)) >= {
        "torch-requirement",
        "string-abi",
        "changed-signature",
        "cuda-major",
    }
    assert "undefined-symbol" not in codes(report)


def test_a_library_of_a_gigabyte_needs_little_heap(warm_kiln, small_torch, tmp_path):
    # A small library whose GPU code is moved to its end, and made 8,192 images of 128 KiB.
    path = with_kernels(tmp_path / "ext.so", fatbin("sm_80"))
    data = bytearray(path.read_bytes())
    place = struct.pack("<QQ", data.index(fatbin("sm_80")), len(fatbin("sm_80")))
    at, step, count = data.rindex(place), 128 << 10, 8192
    data[at : at + 16] = struct.pack("<QQ", len(data), step * count)
    image = bytearray(fatbin("sm_90"))
    image[8:16], image[24:32] = struct.pack("<Q", step - 16), struct.pack("<Q", step - 80)
    with path.open("wb") as file:
        file.write(data)
        for index in range(count):
            file.seek(len(data) + index * step)
            file.write(image)
        file.truncate(len(data) + step * count)
    result = subprocess.run(
        [warm_kiln.program, "audit", path, "--json", "--arch=9.0", "--python", small_torch.python],
        env=warm_kiln.env,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200_000_000, 200_000_000)),
    )
    path.unlink()
    assert json.loads(result.stdout)["gpu_archs"] == ["9.0"]


def test_bad_input_is_refused_clearly(warm_kiln, tmp_path):
    def refusal(path):
        result = warm_kiln("audit", path, status=2)
        assert path.name in result.stderr and "hint" in result.stderr and result.stdout == ""
        return result.stderr

    library = extension(tmp_path / "ext.so")
    whole = wheel(tmp_path / f"p-1-{TAG}.whl", {"ext.so": library.read_bytes()})
    for path in (library, whole):
        path.write_bytes(path.read_bytes()[:-300])
        assert "cut short" in refusal(path)
    assert "leads outside" in refusal(wheel(whole, {"../../evil.so": b""}))
    with zipfile.ZipFile(wheel(whole, {}), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("zeros.so", "w") as member:
            for _ in range(300):
                member.write(bytes(1 << 20))
    assert "decompression bomb" in refusal(whole)
    assert "folder of wheels" in refusal(wheel(tmp_path / "dist" / whole.name, {}).parent)
    assert "does not exist" in refusal(tmp_path / "absent")
    assert "neither a wheel nor" in refusal(shutil.copy(__file__, tmp_path / "text.so"))


def test_a_cut_member_is_a_finding_and_odd_names_stay_text(warm_kiln, audit, tmp_path):
    name = "é \x1b[2J$,'.so"
    path = wheel(
        tmp_path / f"p-1-{TAG}.whl", {"p/a.so": extension(tmp_path / "a.so").read_bytes()[:999]}
    )
    assert finding(audit(path, status=1), "damaged-file")["file"] == "p/a.so"
    odd = extension(tmp_path / "\udcff" / name, "void lost(); auto p = lost;")
    assert finding(audit(odd, status=1), "undefined-symbol")["file"] == name
    assert "\x1b" not in warm_kiln("audit", odd, status=1).stdout
