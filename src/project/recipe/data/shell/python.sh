# shellcheck shell=bash disable=SC2154,SC2034
# buildPythonPackage: the build makes a wheel, which is installed in $out and tested there.

if [[ -v pyproject ]]; then
  if [[ -n $pyproject ]]; then format=pyproject; else format=other; fi
fi
: "${format:=setuptools}"
kilnSite=$out/$kilnSitePackages

if [[ ${doCheck-1} ]]; then doInstallCheck=1; fi
: "${installCheckPhase:=$checkPhase}"
doCheck=''

pypaBuildPhase() {
  runHook preBuild
  local flags=() results
  concatTo flags pypaBuildFlags
  results=$(mktemp -d)
  kilnTool wheel-request "${flags[@]}" > "$results/request.json"
  python "$kilnOwn/python/build_wheel.py" "$results/reply.json" < "$results/request.json"
  mkdir -p dist
  mv "$results"/*.whl dist/
  runHook postBuild
}

setuptoolsBuildPhase() {
  runHook preBuild
  local flags=() config
  concatTo flags setupPyGlobalFlags
  if [[ -n ${setupPyBuildFlags[*]} ]]; then flags+=(build_ext); fi
  concatTo flags setupPyBuildFlags
  # This wheel is only unpacked again, so compressing it would be wasted.
  config=$(mktemp)
  printf '[bdist_wheel]\ncompression = stored\n' > "$config"
  DIST_EXTRA_CONFIG=${DIST_EXTRA_CONFIG:-$config} python -c 'import runpy, setuptools, sys
sys.argv[0] = "setup.py"
runpy.run_path("setup.py", run_name="__main__")' "${flags[@]}" bdist_wheel
  runHook postBuild
}

kilnFindWheel() {
  local wheels=("$PWD"/dist/*.whl)
  ((${#wheels[@]} == 1)) || kilnFail "the build left ${#wheels[@]} wheels in dist/ instead of one"
  kilnWheel=${wheels[0]}
}

pythonDepsPhase() {
  local relaxed=() removed=()
  concatTo relaxed pythonRelaxDeps
  concatTo removed pythonRemoveDeps
  kilnFindWheel
  kilnTool edit-dependencies "$kilnWheel" "${relaxed[*]}" "${removed[*]}"
  if [[ $format == pyproject && -z $dontCheckRuntimeDeps ]]; then
    python "$kilnOwn/python/check_dependencies.py" "$kilnWheel"
  fi
}

pypaInstallPhase() {
  runHook preInstall
  kilnFindWheel
  kilnTool install-wheel "$kilnWheel" "$out" "$kilnSite" "$kilnPython" "$kilnPythonPath"
  export PYTHONPATH=$kilnSite${PYTHONPATH:+:$PYTHONPATH}
  runHook postInstall
}

# Recipes edit $out after installing, so the wheel to hand over is made from there.
kilnFinish() {
  local installed=("$kilnSite"/*.dist-info)
  if [[ -n $kilnWheelFolder && ${#installed[@]} != 0 ]]; then
    kilnTool pack-wheel "$kilnSite" "$kilnWheelFolder" "$kilnWheel" "$kilnDriverLink/lib"
  fi
}

case $format in
  pyproject | flit) : "${buildPhase:=pypaBuildPhase}" ;;
  setuptools) : "${buildPhase:=setuptoolsBuildPhase}" ;;
  wheel)
    # shellcheck disable=SC2016
    : "${unpackPhase:=$(printf %s 'mkdir dist && cp "$src" dist/')}"
    dontBuild=1
    ;;
  other) ;;
  *) kilnFail "unknown format '$format'; use pyproject, setuptools, wheel or other" ;;
esac
if [[ $format != other && -z $installPhase ]]; then
  appendToVar preInstallPhases pythonDepsPhase
  installPhase=pypaInstallPhase
fi
