# shellcheck shell=bash disable=SC2154,SC2034
# The fixup phase: what is done to the outputs once they are installed.

# kilnEachNative KIND PATH COMMAND...: runs the command on each native file of that kind under the
# path. The kinds are those of ListNativeFiles in tools/tools.h.
kilnEachNative() {
  local files file
  if [[ ! -e $2 ]]; then return; fi
  mapfile -d '' files < <(kilnTool native-files "$1" "$2")
  wait $!
  for file in "${files[@]}"; do
    chmod u+w -- "$file"
    "${@:3}" "$file"
  done
}

# kilnStripFile FLAGS FILE, where FLAGS is as for concatTo.
kilnStripFile() {
  local patterns=() flags=() pattern
  concatTo patterns stripExclude
  for pattern in "${patterns[@]}"; do
    # shellcheck disable=SC2053
    if [[ ${2##*/} == $pattern || $2 == "$kilnOutput"/$pattern ]]; then return; fi
  done
  concatTo flags "$1"
  "${STRIP:-strip}" --enable-deterministic-archives "${flags[@]}" "$2" ||
    kilnTell warning "${2##*/} could not be stripped"
}

kilnStrip() {
  local kilnOutput=$1 debug=() all=() folder
  if [[ -v stripDebugList ]]; then concatTo debug stripDebugList; else debug=(lib lib32 lib64 libexec bin sbin); fi
  concatTo all stripAllList
  for folder in "${debug[@]}"; do kilnEachNative debug "$1/$folder" kilnStripFile stripDebugFlags=-S; done
  for folder in "${all[@]}"; do kilnEachNative any "$1/$folder" kilnStripFile stripAllFlags=-s; done
}

addDriverRunpath() {
  local file old force=()
  for file; do
    if [[ $file == --force-rpath ]]; then
      force=("$file")
    elif isELF "$file"; then
      old=$(patchelf --print-rpath "$file")
      if [[ :$old: == *":$kilnDriverLink/lib:"* ]]; then continue; fi
      patchelf "${force[@]}" --set-rpath "$kilnDriverLink/lib${old:+:$old}" "$file"
    fi
  done
}
addOpenGLRunpath() { addDriverRunpath "$@"; }

kilnAddDriverRunpaths() {
  local output
  for output in $kilnOutputs; do kilnEachNative dynamic "${!output}" addDriverRunpath; done
}

# kilnPropagate OUTPUT WORDS: whoever takes that output as an input gets these as well.
kilnPropagate() {
  if [[ -z $2 || -f ${!1} ]]; then return; fi
  mkdir -p "${!1}/nix-support"
  printWords "$2" >> "${!1}/nix-support/propagated-build-inputs"
}

fixupPhase() {
  runHook preFixup
  local folder output
  if [[ $outputInclude != out && -z $dontMoveToOutputs && ${moveToDev-1} ]]; then
    moveToOutput include "${!outputInclude}"
    for folder in lib/cmake lib/pkgconfig share/pkgconfig; do
      moveToOutput "$folder" "${!outputDev}"
    done
  fi
  for output in $kilnOutputs; do
    if [[ -z $dontStrip ]]; then kilnStrip "${!output}"; fi
    if [[ -z $dontPatchELF ]] && command -v patchelf > /dev/null; then
      kilnEachNative spare-runpath "${!output}" patchelf --shrink-rpath
    fi
  done
  if [[ -e ${!outputDev} ]]; then kilnPropagate "$outputDev" "$kilnPropagated"; fi
  if [[ -n $cudaPropagateToOutput ]]; then kilnPropagate "$cudaPropagateToOutput" "$kilnCudaInputs"; fi
  runHook postFixup
}
