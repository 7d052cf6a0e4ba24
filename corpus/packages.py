"""The extensions from PyPI that `make ecosystem` builds, each from its unmodified sdist."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    imports: str  # As in an import statement.
    env: dict[str, str] = field(default_factory=dict)  # Switches that the package documents.
    on_demand: bool = False
    verify: bool = False
    needs: tuple[str, ...] = ()  # Others of these, which it imports.
    tests: str = ""  # Arguments of pytest, run where the wheel and the sdist's tests/ are unpacked.
    stops_with: str = ""  # For an sdist that does not build: what the error must say.


PACKAGES = [
    Package("adam-atan2", "0.0.3", "adam_atan2", verify=True, tests="adam_atan2"),
    Package("causal-conv1d", "1.7.0", "causal_conv1d", on_demand=True),
    Package("chamferdist", "1.0.3", "chamferdist"),
    Package(
        "deepspeed",
        "0.20.4",
        "deepspeed.ops.adam.fused_adam_op, deepspeed.ops.adam.cpu_adam_op",
        env={
            f"DS_BUILD_{op}": "1"
            for op in ("FUSED_ADAM", "CPU_ADAM", "FUSED_LAMB", "FUSED_LION", "TRANSFORMER")
        },
    ),
    Package("diso", "0.1.4", "diso"),
    Package(
        "fast-hadamard-transform", "1.1.0", "fast_hadamard_transform", stops_with="the source lacks"
    ),
    Package("flash-attn", "2.8.3.post2", "flash_attn", on_demand=True),
    Package(
        "grouped-gemm",
        "0.3.0",
        "grouped_gemm",
        env={"GROUPED_GEMM_CUTLASS": "1"},
        verify=True,
        tests="grouped_gemm",
    ),
    Package("gsplat", "1.5.3", "gsplat, gsplat.csrc", on_demand=True),
    Package("inplace-abn", "1.1.0", "inplace_abn"),
    Package("mamba-ssm", "2.3.2.post1", "selective_scan_cuda", on_demand=True),
    Package("mmcv", "2.2.0", "mmcv.ops"),
    Package(
        "natten",
        "0.21.7",
        "natten, natten.libnatten",
        # Without its Hopper kernels, and in fewer sources.
        env={
            "NATTEN_CUDA_ARCH": "8.0",
            "NATTEN_AUTOGEN_POLICY": "coarse",
            "NATTEN_N_WORKERS": "16",
        },
        on_demand=True,
    ),
    Package("nerfacc", "0.5.3", "nerfacc, nerfacc.csrc", verify=True, tests="tests"),
    Package("sam2", "1.1.0", "sam2._C"),
    Package("spatial-correlation-sampler", "0.5.0", "spatial_correlation_sampler"),
    Package("sphericart-torch", "2.0.4", "sphericart.torch", stops_with="downloads"),
    Package("torch-cluster", "1.6.3", "torch_cluster"),
    Package(
        "torch-discounted-cumsum",
        "1.1.0",
        "torch_discounted_cumsum",
        verify=True,
    ),
    Package(
        "torch-edit-distance",
        "0.4.0",
        "torch_edit_distance",
        verify=True,
        tests="torch_edit_distance/test.py",
    ),
    Package("torch-kdtree", "1.0", "torch_kdtree", stops_with="downloads"),
    Package("torch-scatter", "2.1.2", "torch_scatter"),
    Package("torch-sparse", "0.6.18", "torch_sparse", needs=("torch-scatter",)),
    Package("torch-spline-conv", "1.2.2", "torch_spline_conv"),
    Package("torchlpc", "0.7.2", "torchlpc, torchlpc._C", verify=True),
    Package("torchsort", "0.1.10", "torchsort, torchsort.isotonic_cuda", verify=True),
    Package("vesin-torch", "0.7.0", "vesin_torch"),
    Package("warp-rnnt", "0.7.0", "warp_rnnt", verify=True, tests="warp_rnnt/test.py"),
]
