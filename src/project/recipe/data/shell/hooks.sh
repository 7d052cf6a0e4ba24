# shellcheck shell=bash disable=SC2154,SC2034
# What inputs do to the phases: the `hook` key in packages.toml.

kilnNinjaBuilds() { kilnHas ninja && [[ $kilnBuilder != python && -z $dontUseNinjaBuild ]]; }

# Our own settings go through a file, so that CMake reports only the recipe's as unused.
kilnCmakeSettings() {
  local setting
  for setting in "CMAKE_BUILD_TYPE ${cmakeBuildType:-Release}" "CMAKE_INSTALL_PREFIX $prefix" \
    "CMAKE_INSTALL_BINDIR ${!outputBin}/bin" "CMAKE_INSTALL_LIBDIR ${!outputLib}/lib" \
    "CMAKE_INSTALL_INCLUDEDIR ${!outputInclude}/include" "CMAKE_INSTALL_RPATH ${!outputLib}/lib" \
    "BUILD_TESTING ${kilnTesting:-OFF}" "CMAKE_EXPORT_NO_PACKAGE_REGISTRY ON" \
    ${kilnNvccThreads:+"NVCC_THREADS $kilnNvccThreads"}; do
    echo "set($setting CACHE STRING \"\")"
  done
}

cmakeConfigurePhase() {
  runHook preConfigure
  local project=${cmakeDir:-..} kilnTesting=${doCheck:+ON} flags=()
  if [[ -n $dontUseCmakeBuildDir ]]; then
    project=${cmakeDir:-.}
  else
    mkdir -p "${cmakeBuildDir:=build}"
    cd "$cmakeBuildDir" || return
  fi
  kilnCmakeSettings > "$TMPDIR/settings.cmake"
  if kilnNinjaBuilds; then flags+=(-GNinja); fi
  concatTo flags cmakeFlags cmakeFlagsArray
  cmake -C "$TMPDIR/settings.cmake" "$project" "${flags[@]}"
  : "${enableParallelBuilding=1}"
  runHook postConfigure
}

kilnNinja() {
  local flags=("-j${MAX_JOBS:-$NIX_BUILD_CORES}")
  concatTo flags ninjaFlags ninjaFlagsArray "$@"
  ninja "${flags[@]}"
}

ninjaBuildPhase() {
  runHook preBuild
  kilnNinja
  runHook postBuild
}

ninjaCheckPhase() {
  runHook preCheck
  if kilnFindCheckTarget ninja -t query; then kilnNinja checkTarget; fi
  runHook postCheck
}

ninjaInstallPhase() {
  runHook preInstall
  kilnNinja installTargets=install
  runHook postInstall
}

pytestCheckPhase() {
  runHook preCheck
  local flags=() paths=() enabled=() disabled=() marks=() unmarks=() path
  concatTo flags enabledTestPaths
  concatTo paths disabledTestPaths
  for path in "${paths[@]}"; do
    if [[ $path == *::* ]]; then flags+=("--deselect=$path"); else flags+=("--ignore-glob=${path%/}"); fi
  done
  concatTo enabled enabledTests
  concatTo disabled disabledTests
  concatTo marks enabledTestMarks
  concatTo unmarks disabledTestMarks
  flags+=(-k "$(kilnSelection enabled disabled)" -m "$(kilnSelection marks unmarks)")
  # The older attribute holds shell text, not words.
  eval "flags+=(${pytestFlagsArray[*]})"
  concatTo flags pytestFlags
  python -m pytest "${flags[@]}"
  runHook postCheck
}

# kilnSelection WANTED UNWANTED: a pytest expression from two arrays.
kilnSelection() {
  local wanted="$1[@]" unwanted="$2[@]" term any='' all=''
  for term in "${!wanted}"; do any+="${any:+ or }($term)"; done
  all=${any:+($any)}
  for term in "${!unwanted}"; do all+="${all:+ and }not ($term)"; done
  echo "$all"
}

kilnUseVendoredCrates() {
  export CARGO_HOME=$HOME/.cargo CARGO_NET_OFFLINE=true
  mkdir -p "$CARGO_HOME"
  printLines '[source.crates-io]' 'replace-with = "vendored"' '[source.vendored]' \
    "directory = '$cargoDeps'" > "$CARGO_HOME/config.toml"
}

if kilnHas cmake && [[ -z $dontUseCmakeConfigure ]]; then
  : "${configurePhase:=cmakeConfigurePhase}"
fi
if kilnNinjaBuilds; then
  : "${buildPhase:=ninjaBuildPhase}"
  if [[ -z $dontUseNinjaCheck ]]; then : "${checkPhase:=ninjaCheckPhase}"; fi
  if [[ -z $dontUseNinjaInstall ]]; then : "${installPhase:=ninjaInstallPhase}"; fi
fi
if kilnHas pytest && [[ -z $dontUsePytestCheck && -z $checkPhase$installCheckPhase ]]; then
  appendToVar preDistPhases pytestCheckPhase
fi
# The engine runs nvcc's stages side by side itself, so the cores are not divided.
if kilnHas nvcc-threads; then kilnNvccThreads=${nvccThreads:-1}; fi
if kilnHas driver-runpath; then postFixupHooks+=(kilnAddDriverRunpaths); fi
if kilnHas cuda; then
  export CUDAToolkit_ROOT=${CUDAToolkit_ROOT:-$CUDA_HOME} CUDACXX=${CUDACXX:-$kilnNvcc}
  if [[ -z $dontSetupCUDAToolkitCompilers ]]; then export CUDAHOSTCXX=${CUDAHOSTCXX:-$CXX}; fi
fi
# Open MPI's wrappers would otherwise start the compiler that they were built with.
if kilnHas mpi; then export OMPI_CC=${OMPI_CC:-$CC} OMPI_CXX=${OMPI_CXX:-$CXX}; fi
if kilnHas cargo && [[ -n $cargoDeps ]]; then preConfigureHooks+=(kilnUseVendoredCrates); fi
if kilnHas pkg-config; then export PKG_CONFIG=${PKG_CONFIG:-pkg-config}; fi
if kilnHas bin-to-path; then PATH=${!outputBin}/bin:$PATH; fi
if kilnHas abi-check && [[ -n $doAbiCheck ]]; then
  # shellcheck disable=SC2016
  postInstallCheckHooks+=('kernel-abi-check "$out"')
fi
