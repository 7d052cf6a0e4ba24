# shellcheck shell=bash disable=SC2154,SC2034
# The standard phases, for a configure script and a Makefile.

# kilnChooseOutput VARIABLE CANDIDATE...: the first candidate that is an output.
kilnChooseOutput() {
  local candidate
  if [[ -n ${!1} ]]; then return; fi
  for candidate in "${@:2}" out "${kilnOutputs%% *}"; do
    if [[ " $kilnOutputs " == *" $candidate "* ]]; then break; fi
  done
  printf -v "$1" %s "$candidate"
}
kilnChooseOutput outputDev dev
kilnChooseOutput outputBin bin
kilnChooseOutput outputLib lib
kilnChooseOutput outputInclude include dev
kilnChooseOutput outputDoc doc
kilnChooseOutput outputMan man bin
: "${prefix:=$out}"

# torchkiln has already put a copy of `src` here, if it is a tree or an archive.
unpackPhase() {
  runHook preUnpack
  local sources=() source folders
  concatTo sources srcs
  if [[ -z $kilnUnpacked && ${#sources[@]} == 0 ]]; then
    [[ -n $src ]] || kilnFail "the recipe has no src; give one with --source PATH"
    sources=("$src")
  fi
  for source in "${sources[@]}"; do
    curSrc=$source
    if [[ -n $unpackCmd ]]; then eval "$unpackCmd"; else unpackFile "$source"; fi
  done
  runHook setSourceRoot
  if [[ -z $sourceRoot ]]; then
    folders=(*/)
    ((${#folders[@]} == 1)) || kilnFail "the source holds ${#folders[@]} folders; set sourceRoot"
    sourceRoot=${folders[0]%/}
  fi
  runHook postUnpack
}

# kilnPatch READER FILE FLAG...: mends an editor's byte order mark and missing last line end. A
# patch's CRLF may be an editor's too, or that of the files which it changes.
kilnPatch() {
  local text flags=(--force "${@:3}")
  text=$("$1" "$2") || return
  text=${text#$'\xEF\xBB\xBF'}
  patch --dry-run "${flags[@]}" <<<"$text" &>/dev/null || flags+=(--binary)
  patch "${flags[@]}" <<<"$text"
}

patchPhase() {
  runHook prePatch
  local files=() flags=() file reader
  concatTo files patches
  concatTo flags patchFlags=-p1
  for file in "${files[@]}"; do
    case $file in
      *.gz) reader="zcat" ;;
      *.bz2) reader="bzcat" ;;
      *.xz) reader="xzcat" ;;
      *) reader="cat" ;;
    esac
    echo "applying ${file##*/}"
    kilnPatch "$reader" "$file" "${flags[@]}" || kilnFail "${file##*/} does not apply"
  done
  runHook postPatch
}

configurePhase() {
  runHook preConfigure
  if [[ -z $configureScript && -x ./configure ]]; then configureScript=./configure; fi
  if [[ -n $configureScript ]]; then
    local command=()
    concatTo command configureScript
    if [[ -z $dontAddPrefix ]]; then command+=("${prefixKey:---prefix=}$prefix"); fi
    concatTo command configureFlags configureFlagsArray
    "${command[@]}"
  fi
  runHook postConfigure
}

kilnHasMakefile() { [[ -n $makefile || -e Makefile || -e makefile || -e GNUmakefile ]]; }

# kilnMake PARALLEL NAME...: runs make with the words of those variables.
kilnMake() {
  local flags=(${1:+"-j${MAX_JOBS:-$NIX_BUILD_CORES}"} ${makefile:+-f "$makefile"} SHELL="$BASH")
  concatTo flags makeFlags makeFlagsArray "${@:2}"
  make "${flags[@]}"
}

buildPhase() {
  runHook preBuild
  if kilnHasMakefile; then kilnMake "$enableParallelBuilding" buildFlags buildFlagsArray; fi
  runHook postBuild
}

# Sets checkTarget to the first of `check` and `test` that the given dry run accepts.
kilnFindCheckTarget() {
  local target
  for target in check test; do
    if [[ -z $checkTarget ]] && "$@" "$target" &> /dev/null; then checkTarget=$target; fi
  done
  [[ -n $checkTarget ]]
}

checkPhase() {
  runHook preCheck
  if kilnHasMakefile && kilnFindCheckTarget make -n ${makefile:+-f "$makefile"}; then
    kilnMake "$enableParallelChecking" checkFlags checkFlagsArray checkTarget
  fi
  runHook postCheck
}

installPhase() {
  runHook preInstall
  if kilnHasMakefile; then
    mkdir -p "$prefix"
    kilnMake '' installFlags installFlagsArray installTargets=install
  fi
  runHook postInstall
}

installCheckPhase() {
  runHook preInstallCheck
  if [[ -n $installCheckTarget ]]; then kilnMake '' installCheckFlags installCheckTarget; fi
  runHook postInstallCheck
}

distPhase() {
  runHook preDist
  runHook postDist
}
