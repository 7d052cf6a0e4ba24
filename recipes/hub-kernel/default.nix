# Builds a kernel project that has a build.toml as a plain Python package in $out:
#
#   torchkiln build recipes/hub-kernel --source examples/rmsnorm --arg 'name="rmsnorm"'
{
  lib,
  stdenv,
  config,
  build2cmake,
  cmake,
  cudaPackages,
  kernel-abi-check,
  ninja,
  rocmPackages,
  torch,

  name ? "kernel", # Of its Python package.
  doAbiCheck ? false,
}:

let
  backend = if config.cudaSupport then "cuda" else if config.rocmSupport then "rocm" else "cpu";
in
stdenv.mkDerivation {
  inherit name doAbiCheck;

  nativeBuildInputs = [ build2cmake cmake kernel-abi-check ninja ]
    ++ lib.optional config.cudaSupport cudaPackages.cuda_nvcc
    ++ lib.optional config.rocmSupport rocmPackages.clr;
  buildInputs = [ torch ];

  preConfigure = "build2cmake generate-torch --backend ${backend} build.toml";

  postInstall = ''
    cp -r ../torch-ext/${name} $out/
    mv $out/_${name}_*/* $out/${name}/
    rmdir $out/_${name}_*
  '';
  doInstallCheck = true;
}
