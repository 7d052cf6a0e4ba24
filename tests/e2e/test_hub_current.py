"""What today's Hub projects use: edition 6, sections for each GPU, cuBLAS and CUTLASS."""

import subprocess
import zipfile

import pytest
from tiny_kernel import BUILD_TOML, FILES, evaluate, metadata, write_files, write_kernel

EDITION_6 = BUILD_TOML.replace("edition = 5", "edition = 6").replace(
    'backend = "', 'language = "cpp-'
)
HEADERS = ["include/cutlass/cutlass.h", "tools/util/include/cutlass/util/host_tensor.h"]


def test_edition_6_with_a_section_for_each_gpu_cublas_and_the_zip_layout(warm_kiln, tmp_path):
    toml = EDITION_6.replace("license", 'build-layout = "zip"\nlicense') + (
        'cuda-capabilities = ["9.0a"]\n[kernel.ampere]\nlanguage = "cpp-cuda"\n'
        'depends = ["torch-stable-abi-shim"]\nsrc = ["csrc/ampere.cu"]\n'
        'cuda-capabilities = ["7.0", "8.0", "8.6"]\n'
    )
    files = {
        "build.toml": toml,
        "csrc/ampere.cu": '__global__ void k() {}\nextern "C" int cublasDestroy_v2(void*);\n'
        "int ampere() { k<<<1, 1>>>(); return cublasDestroy_v2(nullptr); }\n",
        "csrc/answer.cu": FILES["csrc/answer.cu"] + "int ampere(); auto* choice = ampere;\n",
        "torch-ext/tiny_op/__init__.py": FILES["torch-ext/tiny_op/__init__.py"]
        + "from .deep.part import PART\n",
        "torch-ext/tiny_op/deep/part.py": "PART = 1\n",
    }
    project = write_kernel(tmp_path / "kernel", files)
    said = warm_kiln("build", project, "--arch", "9.0", "-o", tmp_path / "dist").stderr
    assert "another section will" in said and "warning" not in said
    (variant,) = (tmp_path / "dist").iterdir()
    assert metadata(variant)["backend"]["archs"] == ["8.0", "9.0a"]
    assert not (variant / "__init__.py").exists()
    assert evaluate(variant.parent, "cuda", "kernel.answer() + kernel.PART") == "43"

    name = "torch-2.11-cuda-13.0-cpython-3.9-abi3-x86_64-linux".replace(
        "x86_64", variant.name.split("-")[-2]
    )
    variant.rename(variant.with_name(name))
    warm_kiln("audit", tmp_path / "dist")


def test_rust_is_refused_for_its_own_backend_only(warm_kiln, tmp_path):
    toml = (
        EDITION_6 + '[kernel.r]\nlanguage = "rust-cpu"\ncargo-manifest = "Cargo.toml"\nsrc = []\n'
    )
    project = write_kernel(tmp_path, {"build.toml": toml})
    assert "[kernel.r] is written in Rust" in (
        warm_kiln("plan", project, "--backend", "cpu", status=2).stderr
    )
    assert warm_kiln.json("plan", project, "--arch", "9.0")["edition"] == 6


def test_a_later_nvcc_gives_a_variant_that_the_loader_takes(warm_kiln, tmp_path):
    nvcc = '#!/bin/sh\ncase $1 in --list*) echo sm_90;; *) echo ", V13.5.1";; esac\n'
    toolkit = write_files(tmp_path / "cuda", {"bin/nvcc": nvcc})
    (toolkit / "bin/nvcc").chmod(0o755)
    project = write_kernel(tmp_path / "kernel")
    plan = warm_kiln.json("plan", project, "--arch", "9.0", env={"CUDA_HOME": str(toolkit)})
    assert "CUDA 13.5.1" in plan["toolchain"] and "-cu130-" in plan["variant"]


@pytest.mark.parametrize(
    ("name", "has_tag", "expected"),
    [
        ("cutlass_3_6", False, "3.6.0"),
        ("cutlass_4_4", True, "tag"),
        ("cutlass_4_4", False, "4.2.0"),
    ],
)
def test_cutlass_is_downloaded_once(kiln, tmp_path, name, has_tag, expected):
    links = tmp_path / "links"
    links.mkdir()
    for version in ("3.6.0", "4.2.0"):
        with zipfile.ZipFile(links / f"nvidia_cutlass-{version}.0-py3-none-any.whl", "w") as wheel:
            for header in HEADERS:
                wheel.writestr(f"cutlass_library/source/{header}", f"#error from {version}\n")
    repository = write_files(tmp_path / "cutlass.git", dict.fromkeys(HEADERS, "#error from tag\n"))
    commands = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(
        commands + " && git tag v4.4.2" * has_tag, shell=True, cwd=repository, check=True
    )
    env = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(links),
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{tmp_path.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/NVIDIA/",
    }
    files = {
        "build.toml": BUILD_TOML.replace('["torch"]', f'["{name}"]'),
        "torch-ext/binding.cpp": "",
        "csrc/answer.cpp": "#include <cutlass/util/host_tensor.h>\n",
    }
    arguments = [write_kernel(tmp_path / "kernel", files), "--backend", "cpu"]
    assert kiln.json("plan", *arguments, env=env)["missing"] == [name]
    said = kiln("build", *arguments, env=env, status=1).stderr
    assert f"#error from {expected}" in said
    assert ("the nearest on the index" in said) == (expected == "4.2.0")
    assert kiln.json("plan", *arguments, env=env)["missing"] == []
