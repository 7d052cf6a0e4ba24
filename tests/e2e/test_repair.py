"""`torchkiln repair`. Each mended copy must really load, with what it was built from gone."""

import base64
import csv
import hashlib
import json
import shutil
import subprocess
import zipfile

import pytest
from native_files import record_hash, wheel
from small_torch import MACHINE, TAG, USES_TORCH, codes, driver, extension, finding, named_library

pytestmark = pytest.mark.skipif(not shutil.which("patchelf"), reason="patchelf is not installed")
USES_HELPER = 'extern "C" int helper();\nextern "C" int both() { return helper(); }\n'


@pytest.fixture
def repair(warm_kiln, small_torch, tmp_path):
    def run(path, *args, status=0, **options):
        arguments = [path, "-o", tmp_path / "out", "--python", small_torch.python, *args]
        return warm_kiln.json("repair", *arguments, status=status, **options)

    return run


def helper_flags(folder):
    """Links a library with symbol versions, which needs a second one, from the build's folder."""
    rpath = f"-Wl,-rpath,{folder}"
    inner = named_library(folder / "libinner.so.2", "int inner = 7;")
    source = "extern int inner; int helper(void) { return inner; }"
    return named_library(
        folder / "libhelper.so.1", source, inner, rpath, "-Wl,--default-symver"
    ), rpath


def dynamic_section(path):
    return subprocess.check_output(["readelf", "-dV", path], text=True)


def test_a_wheel_gets_its_libraries_but_never_torch_or_the_driver(repair, small_torch, tmp_path):
    stub = driver(tmp_path / "driver")
    flags = [*helper_flags(tmp_path / "build"), small_torch.c10, small_torch.cudart, stub]
    flags.append(f"-Wl,-rpath,{small_torch.c10.parent}:{stub.parent}")
    module = extension(tmp_path / "ext.so", USES_TORCH + USES_HELPER, *flags)
    original = wheel(tmp_path / f"p-1-{TAG}.whl", {"p/ext.so": module.read_bytes()})
    before = original.read_bytes()
    report = repair(original)
    (output,) = report["outputs"]
    assert output.endswith(f"{report['manylinux']}_{MACHINE}.whl")
    assert original.read_bytes() == before
    first = hashlib.sha256(open(output, "rb").read()).digest()
    assert hashlib.sha256(open(repair(original)["outputs"][0], "rb").read()).digest() == first

    environment = small_torch.copy(tmp_path / "env")
    with zipfile.ZipFile(output) as archive:
        rows = list(csv.reader(archive.read("p-1.dist-info/RECORD").decode().splitlines()))
        assert [row[0] for row in rows] == archive.namelist()
        assert all(digest == record_hash(archive.read(name)) for name, digest, _ in rows[:-1])
        assert output.endswith(archive.read("p-1.dist-info/WHEEL").decode().split()[-1] + ".whl")
        archive.extractall(environment.site)
    bundled = sorted(path.name.split("-")[0] for path in (environment.site / "p.libs").iterdir())
    assert bundled == ["libhelper", "libinner"]
    assert str(tmp_path) not in dynamic_section(environment.site / "p/ext.so")
    shutil.rmtree(tmp_path / "build")
    code = "import ctypes, p.ext; l = ctypes.CDLL(p.ext.__file__); print(l.use(), l.both())"
    assert environment.run(code, LD_LIBRARY_PATH=str(stub.parent)).stdout == "42 7\n"


def test_a_bundled_driver_and_torch_are_taken_out(repair, warm_kiln, small_torch, tmp_path):
    cuda = named_library(tmp_path / "libcuda-0123abcd.so.580.65", "int cuInit;")
    c10 = named_library(tmp_path / "libc10-89abcdef.so")
    module = extension(tmp_path / "ext.so", "", cuda, c10, "-Wl,-rpath,$ORIGIN/../p.libs")
    files = {"p/ext.so": module, f"p.libs/{cuda.name}": cuda, f"p.libs/{c10.name}": c10}
    path = wheel(tmp_path / f"p-1-{TAG}.whl", {name: f.read_bytes() for name, f in files.items()})
    report = warm_kiln.json("audit", path, "--python", small_torch.python, status=1)
    assert codes(report) == ["bundled-driver", "bundled-torch"]
    (facts,) = repair(path)["files"]
    assert facts["needed"][:2] == ["libcuda.so.1", "libc10.so"]


def test_a_version_table_that_a_rename_left_behind_is_found(warm_kiln, small_torch, tmp_path):
    helper, rpath = helper_flags(tmp_path)
    module = extension(tmp_path / "ext.so", USES_HELPER, helper, rpath)
    subprocess.run(["patchelf", "--remove-needed", helper.name, module], check=True)
    assert small_torch.load_error(module) != ""
    assert codes(warm_kiln.json("audit", module, status=1)) == ["broken-version-table"]


def test_a_variant_loses_its_runpath_and_gets_a_new_digest(
    repair, warm_kiln, small_torch, tmp_path
):
    variant = tmp_path / f"torch211-cxx11-cu130-{MACHINE}-linux"
    extension(
        variant / "ext.abi3.so", USES_TORCH, small_torch.c10, f"-Wl,-rpath,{small_torch.c10.parent}"
    )
    metadata = {"name": "k", "backend": {}, "digest": {"algorithm": "sha256", "files": {}}}
    (variant / "metadata.json").write_text(json.dumps(metadata))
    assert codes(warm_kiln.json("audit", variant, "--python", small_torch.python, status=1)) == [
        "digest"
    ]
    assert repair(variant)["findings"] == []
    module = tmp_path / "out" / variant.name / "ext.abi3.so"
    assert "PATH" not in dynamic_section(module)
    assert small_torch.load_error(module) == ""
    digest = base64.b64encode(hashlib.sha256(module.read_bytes()).digest()).decode()
    metadata["digest"]["files"] = {"ext.abi3.so": digest}
    assert json.loads(module.with_name("metadata.json").read_text()) == metadata


def test_a_lone_library_gets_its_libraries_beside_it(repair, small_torch, tmp_path):
    module = extension(tmp_path / "ext.so", USES_HELPER, *helper_flags(tmp_path / "build"))
    assert codes(repair(module, "--exclude", "libhelper.so.1", status=1)) == ["missing-library"]
    (output,) = repair(module)["outputs"]
    shutil.rmtree(tmp_path / "build")
    assert small_torch.load_error(output) == ""


def test_what_needs_a_rebuild_is_said_to(repair, small_torch, tmp_path):
    module = extension(
        tmp_path / "ext.so", "namespace c10 { void gone(); } auto p = c10::gone;", small_torch.c10
    )
    assert "`torchkiln build" in finding(repair(module, status=1), "torch-mismatch")["hint"]


def test_the_original_is_never_the_output(warm_kiln, tmp_path):
    module = extension(tmp_path / "ext.so", "", "-Wl,-rpath,/build")
    assert (
        "would change the original" in warm_kiln("repair", module, "-o", tmp_path, status=2).stderr
    )


def test_a_folder_of_the_same_name_is_never_replaced(warm_kiln, tmp_path):
    extension(tmp_path / "build/pkg/ext.so", "", "-Wl,-rpath,/build")
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/kernel.cu").write_text("mine")
    said = warm_kiln("repair", tmp_path / "build/pkg", "-o", tmp_path, status=2).stderr
    assert "pkg already exists" in said
    assert (tmp_path / "pkg/kernel.cu").read_text() == "mine"


def test_a_patch_that_goes_wrong_is_caught(warm_kiln, small_torch, tmp_path):
    (tmp_path / "patchelf").write_text("#!/bin/sh\n")
    (tmp_path / "patchelf").chmod(0o755)
    module = extension(tmp_path / "ext.so", "", "-Wl,-rpath,/build")
    arguments = [module, "-o", tmp_path / "out", "--python", small_torch.python]
    assert (
        "damaged its copy"
        in warm_kiln("repair", *arguments, status=1, env={"PATH": str(tmp_path)}).stderr
    )
    assert not (tmp_path / "out").exists()


def test_an_executable_stack_is_found_and_cleared(repair, warm_kiln, small_torch, tmp_path):
    library = extension(tmp_path / "ext.so", "", "-Wl,-z,execstack")
    report = repair(library)
    assert report["changes"] == ["ext.so: no longer asks for an executable stack"]
    assert report["findings"] == []
    headers = subprocess.check_output(["readelf", "-lW", tmp_path / "out/ext.so"], text=True)
    (stack,) = (line for line in headers.splitlines() if "GNU_STACK" in line)
    assert stack.split()[-2] == "RW"
    audit = warm_kiln.json("audit", library, "--python", small_torch.python, "--policy-only")
    assert "glibc 2.41" in finding(audit, "executable-stack")["message"]
