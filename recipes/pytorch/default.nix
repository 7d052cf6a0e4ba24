# PyTorch 1.13.1 for the CPU, from a source whose submodules are empty. See docs/pytorch.md.
{
  lib,
  buildPythonPackage,
  fetchFromGitHub,
  python,
  runCommand,
  stdenv,
  torch, # This package, for its tests.

  cmake,
  flatc,
  ninja,
  patchelf,
  protoc,
  pyyaml,
  setuptools,
  typing-extensions,

  blas,
  cpuinfo,
  eigen,
  flatbuffers,
  fmt,
  fp16,
  lapack,
  libonnx,
  libprotobuf,
  pybind11,
  sleef,

  # A compiler flag such as "-O0", in place of PyTorch's own -O2 and -O3.
  optimization ? "",
  # Whether each CPU kernel is also compiled for AVX2 and AVX-512.
  vectorKernels ? true,
}:

let
  site = "$out/${python.sitePackages}";
  switches = value: names: lib.genAttrs names (_: value);
in
buildPythonPackage rec {
  pname = "torch";
  version = "1.13.1";
  format = "setuptools";
  outputs = [ "out" "dev" "lib" ];

  # This recipe pins no download: give the tarball or a checkout with --source.
  src = fetchFromGitHub {
    owner = "pytorch";
    repo = "pytorch";
    tag = "v${version}";
    hash = "";
  };

  nativeBuildInputs = [ cmake flatc ninja patchelf protoc pyyaml setuptools ];
  buildInputs = [ blas cpuinfo eigen flatbuffers fmt fp16 lapack libonnx libprotobuf pybind11 sleef ];
  dependencies = [ typing-extensions ];

  # Five submodules have no switch. fmt and FlatBuffers come from the system; foxi serves only
  # Caffe2; pocketfft and Kineto are left out, and with them torch.fft and the GPU profiler.
  activityTypes = ./ActivityType.h;
  postPatch = ''
    echo 'find_package(fmt REQUIRED GLOBAL)' > third_party/fmt/CMakeLists.txt
    echo 'add_library(foxi_loader INTERFACE)' > third_party/foxi/CMakeLists.txt
    substituteInPlace cmake/Dependencies.cmake \
      --replace-fail 'set_target_properties(fmt-header-only' 'set_target_properties(fmt::fmt-header-only' \
      --replace-fail 'set(AT_POCKETFFT_ENABLED 1)' "" \
      --replace-fail 'elseif(NOT TARGET XNNPACK AND' 'elseif(USE_XNNPACK AND'
    # Protobuf 3.21's sources need the word that this script removes from their headers.
    substituteInPlace cmake/ProtoBufPatch.cmake --replace-fail '"PROTOBUF_CONSTEXPR"' '"NO_SUCH_WORD"'
    # fmt 9 writes to an iterator, not to a buffer.
    substituteInPlace torch/csrc/Exceptions.cpp --replace-fail ' buf,' ' std::back_inserter(buf),'
    mkdir third_party/flatbuffers/include
    ln -s ${flatbuffers}/include/flatbuffers third_party/flatbuffers/include/
    # A generated header suits only the FlatBuffers that made it.
    (cd torch/csrc/jit/serialization && flatc --cpp --gen-mutable --scoped-enums mobile_bytecode.fbs)
    install -D -m644 $activityTypes third_party/kineto/libkineto/include/ActivityType.h
  ''
  + lib.optionalString (!vectorKernels) ''
    : > cmake/Modules/FindAVX.cmake
  '';

  env =
    switches "1" [ "USE_SYSTEM_LIBS" ]
    // switches "0" [
      "BUILD_CAFFE2" "BUILD_FUNCTORCH" "BUILD_TEST" "USE_CCACHE" "USE_CUDA" "USE_DISTRIBUTED"
      "USE_FBGEMM" "USE_ITT" "USE_KINETO" "USE_MKLDNN" "USE_NNPACK" "USE_NUMA" "USE_NUMPY"
      "USE_PYTORCH_QNNPACK" "USE_QNNPACK" "USE_ROCM" "USE_XNNPACK"
    ]
    // {
      BLAS = "Generic";
      GENERIC_BLAS_LIBRARIES = "blas";
      PYTORCH_BUILD_VERSION = version;
      PYTORCH_BUILD_NUMBER = "0";
      # Without optimisation, GCC does not see that a failed assertion ends a function.
      NIX_CFLAGS_COMPILE = lib.optionalString (optimization != "") "${optimization} -Wno-error=return-type";
    };

  # setup.py runs CMake itself.
  dontUseCmakeConfigure = true;
  preBuild = ''
    export MAX_JOBS=$NIX_BUILD_CORES
  '';

  postInstall = ''
    mkdir $dev $lib
    cp -r ${site}/torch/include ${site}/torch/share $dev/
    mv ${site}/torch/lib $lib/lib
    ln -s $lib/lib ${site}/torch/lib

    substituteInPlace $dev/share/cmake/Torch/TorchConfig.cmake \
      --replace-fail '"''${TORCH_INSTALL_PREFIX}/lib"' "\"$lib/lib\""
    substituteInPlace $dev/share/cmake/Caffe2/Caffe2Targets-release.cmake \
      --replace-fail '"''${_IMPORT_PREFIX}/lib/' "\"$lib/lib/"
    for file in $dev ${site}/torch; do
      echo "set(ATEN_FOUND 1)
    set(ATEN_INCLUDE_DIR \"\''${CMAKE_CURRENT_LIST_DIR}/../../../include\")" \
        > $file/share/cmake/ATen/ATenConfig.cmake
    done
  '';

  # Each library finds the others beside it, and the system's where the loader looks anyway.
  preFixup = ''
    for library in $lib/lib/*.so; do
      [[ $(patchelf --print-rpath $library) == '$ORIGIN' ]] || patchelf --set-rpath '$ORIGIN' $library
    done
    for module in ${site}/torch/_C*.so; do
      patchelf --set-rpath '$ORIGIN/lib' $module
    done
  '';

  doCheck = false;
  pythonImportsCheck = [ "torch" "torch.nn" "torch.utils.cpp_extension" ];

  passthru.tests = {
    train = runCommand "torch-train" { nativeBuildInputs = [ torch ]; script = ./train.py; } ''
      python $script | tee $out
    '';
    consumer = stdenv.mkDerivation {
      name = "torch-consumer";
      src = ./consumer;
      nativeBuildInputs = [ cmake ninja ];
      buildInputs = [ torch.dev ];
      doInstallCheck = true;
      installCheckPhase = "$out/bin/consumer";
    };
  };

  meta = {
    description = "PyTorch, for the CPU";
    homepage = "https://pytorch.org/";
    license = lib.licenses.bsd3;
    platforms = lib.platforms.linux;
  };
}
