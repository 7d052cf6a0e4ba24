# Only ever planned: the ways in which large GPU recipes use the language and the package set.
{
  lib,
  stdenv,
  buildPythonPackage,
  callPackage,
  config,
  fetchpatch,
  python,
  symlinkJoin,
  blas,
  cmake,
  magma,
  numpy,
  six,
  triton,
  in-house-tool,
  cudaPackages ? { },
  rocmPackages,
  cudaSupport ? config.cudaSupport,
  rocmSupport ? config.rocmSupport,
  withDocs ? false,
}:

let
  triton = throw "the argument of this name must not be used";
  known = [ "7.5" "8.0" "8.6" ];
  usable = lib.intersectLists cudaPackages.flags.cudaCapabilities known;
  archs = lib.throwIf (usable == [ ]) "none of these GPUs is supported" usable;

  toolkit = symlinkJoin {
    name = "toolkit-${cudaPackages.cudaMajorMinorVersion}";
    paths = with cudaPackages; [ cuda_nvcc cuda_cupti ] ++ lib.optional (cudaAtLeast "13.0") cuda_crt;
  };
  brokenConditions = {
    "CUDA needs Linux" = cudaSupport && !stdenv.hostPlatform.isLinux;
    "one GPU backend at a time" = cudaSupport && rocmSupport;
  };
in
assert cudaSupport -> magma.cudaPackages == cudaPackages;

buildPythonPackage.override { inherit stdenv; } rec {
  pname = "gpu-library";
  version = "0.3";
  outputs = [ "out" "dev" ];
  src = callPackage ./src.nix { inherit version; };
  patches = [ ./absent.patch ] ++ lib.optional rocmSupport (fetchpatch {
    url = "https://example.org/rocm.patch";
    hash = lib.fakeHash;
  });

  nativeBuildInputs = [ cmake ] ++ lib.optional withDocs in-house-tool ++ lib.optional cudaSupport toolkit;
  buildInputs = [ blas.provider ] ++ lib.optional (cudaSupport && cudaPackages ? cudnn) cudaPackages.cudnn;
  dependencies = [ numpy ];

  USE_GPU = cudaSupport || rocmSupport;
  JOBS = 4;
  SEARCH = [ "a" [ "b" ] ];
  SITE = "${placeholder "out"}/${python.sitePackages}";
  env = lib.optionalAttrs rocmSupport {
    PYTORCH_ROCM_ARCH = lib.concatStringsSep ";" rocmPackages.clr.gpuTargets;
    ROCM_VERSION = rocmPackages.clr.version;
  };

  preConfigure = ''
    cp -r ${six.src} third_party/six
  '' + lib.optionalString cudaSupport ''
    export TORCH_CUDA_ARCH_LIST="${lib.concatStringsSep ";" archs}"
  '';
  pythonImportsCheck = [ "gpu_library" ];

  passthru = {
    inherit brokenConditions;
    tests = import ./absent-tests.nix;
  };
  meta.broken = lib.any lib.id (lib.attrValues brokenConditions);
}
