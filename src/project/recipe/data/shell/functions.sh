# shellcheck shell=bash disable=SC2154
# The functions that recipes call.

kilnTell() { printf '\n@kiln-%s %s\n' "$1" "$2" >&2; }
kilnFail() {
  kilnTell error "$1"
  exit 1
}
kilnTool() { "$TORCHKILN_PROGRAM" --recipe-tool "$@"; }
kilnHas() { [[ " $kilnHooks " == *" $1 "* ]]; }
kilnIsArray() { [[ $(declare -p "$1" 2> /dev/null) == "declare -"[aA]* ]]; }

# runHook NAME: the function or variable of that name, then all in the array NAMEHooks.
runHook() {
  local kilnHookName=$1 kilnHookList="${1%Hook}Hooks[@]" kilnHook
  shift
  if declare -F "$kilnHookName" > /dev/null; then
    "$kilnHookName" "$@"
  else
    eval "${!kilnHookName}"
  fi
  eval "$kilnOverrides"
  for kilnHook in "${!kilnHookList}"; do eval "$kilnHook"; done
}

# concatTo ARRAY NAME...: appends the elements of arrays and the words of strings. NAME=TEXT gives
# a default.
concatTo() {
  local -n kilnTarget=$1
  local kilnSpec kilnName kilnAll kilnWords
  shift
  for kilnSpec; do
    kilnName=${kilnSpec%%=*}
    kilnAll="${kilnName}[@]"
    if kilnIsArray "$kilnName"; then
      kilnWords=("${!kilnAll}")
    else
      IFS=$' \t\n' read -r -d '' -a kilnWords <<< "${!kilnName}" || true
    fi
    if ((${#kilnWords[@]} == 0)) && [[ $kilnSpec == *=* ]]; then kilnWords=("${kilnSpec#*=}"); fi
    kilnTarget+=("${kilnWords[@]}")
  done
}

# kilnAddToVar SIDE NAME WORD..., to an array or a string alike.
kilnAddToVar() {
  local kilnSide=$1 kilnName=$2
  shift 2
  local -n kilnList=$kilnName
  if [[ -n $__structuredAttrs && ! -v $kilnName ]] || kilnIsArray "$kilnName"; then
    if [[ $kilnSide == end ]]; then kilnList+=("$@"); else kilnList=("$@" "${kilnList[@]}"); fi
  elif [[ $kilnSide == end ]]; then
    printf -v "$kilnName" '%s' "${!kilnName} $*"
  else
    printf -v "$kilnName" '%s' "$* ${!kilnName}"
  fi
}
appendToVar() { kilnAddToVar end "$@"; }
prependToVar() { kilnAddToVar start "$@"; }

addToSearchPath() {
  if [[ -d $2 ]]; then export "$1=${!1:+${!1}:}$2"; fi
}

printWords() { if (($# > 0)); then printf '%s ' "$@"; fi; }
printLines() { if (($# > 0)); then printf '%s\n' "$@"; fi; }
stripHash() { basename -- "$1"; }
getAllOutputNames() { echo "$kilnOutputs"; }
isELF() { [[ $(head -c 4 -- "$1" | tr -d '\0') == $'\177ELF' ]]; }
isScript() { [[ $(head -c 2 -- "$1" | tr -d '\0') == '#!' ]]; }

# Outside NixOS, interpreters are where scripts expect them.
patchShebangs() { :; }
addAutoPatchelfSearchPath() { :; }
wrapPythonPrograms() { :; }

# substitute FROM TO OPERATION...
substitute() {
  local kilnArguments=("$1" "$2")
  shift 2
  while (($# > 0)); do
    if [[ $1 == --subst-var ]]; then
      [[ -v $2 ]] || kilnFail "substitute: the variable $2 is not set"
      kilnArguments+=(--subst-var-by "$2" "${!2}")
      shift 2
    else
      kilnArguments+=("${@:1:3}")
      shift $(($# < 3 ? $# : 3))
    fi
  done
  kilnTool substitute "${kilnArguments[@]}"
}

substituteInPlace() {
  local kilnFiles=() kilnFile
  while (($# > 0)) && [[ $1 != --* ]]; do
    kilnFiles+=("$1")
    shift
  done
  ((${#kilnFiles[@]} > 0)) || kilnFail "substituteInPlace was given no file"
  for kilnFile in "${kilnFiles[@]}"; do substitute "$kilnFile" "$kilnFile" "$@" || return; done
}

# Replaces @name@ for every exported variable that starts in lower case.
substituteAll() {
  local kilnOperations=() kilnName
  for kilnName in $(compgen -e); do
    if [[ $kilnName == [[:lower:]]* ]]; then kilnOperations+=(--subst-var "$kilnName"); fi
  done
  substitute "$1" "$2" "${kilnOperations[@]}"
}
substituteAllInPlace() { substituteAll "$1" "$1"; }

unpackFile() {
  if [[ -d $1 ]]; then
    cp -r --preserve=timestamps -- "$1/." "${1##*/}"
    chmod -R u+w -- "${1##*/}"
  else
    kilnTool unpack "$1"
  fi
}

# moveToOutput RELATIVE_PATH DESTINATION, from every other output.
moveToOutput() {
  local output path target
  for output in $kilnOutputs; do
    if [[ ${!output} == "$2" ]]; then continue; fi
    for path in "${!output}"/$1; do
      if [[ ! -e $path && ! -L $path ]]; then continue; fi
      target=$2${path#"${!output}"}
      mkdir -p "${target%/*}"
      cp -alT -- "$path" "$target"
      rm -rf -- "$path"
    done
  done
}

# makeWrapper PROGRAM WRAPPER OPTION...
# shellcheck disable=SC2016
makeWrapper() {
  local program=$1 wrapper=$2 lines=('#!/usr/bin/env bash') before='' after=''
  shift 2
  while (($# > 0)); do
    case $1 in
      --set) lines+=("export $2=${3@Q}") && shift 3 ;;
      --set-default) lines+=("[[ -v $2 ]] || export $2=${3@Q}") && shift 3 ;;
      --unset) lines+=("unset $2") && shift 2 ;;
      --prefix) lines+=("export $2=${4@Q}\${$2:+${4:+${3@Q}}\$$2}") && shift 4 ;;
      --suffix) lines+=("export $2=\${$2:+\$$2${4:+${3@Q}}}${4@Q}") && shift 4 ;;
      --chdir) lines+=("cd ${2@Q}") && shift 2 ;;
      --run) lines+=("$2") && shift 2 ;;
      --add-flags) before+=" $2" && shift 2 ;;
      --append-flags) after+=" $2" && shift 2 ;;
      --inherit-argv0) shift ;;
      *) kilnFail "makeWrapper: the option $1 is not supported" ;;
    esac
  done
  mkdir -p "$(dirname "$wrapper")"
  printLines "${lines[@]}" "exec ${program@Q}$before"' "$@"'"$after" > "$wrapper"
  chmod +x "$wrapper"
}

wrapProgram() {
  local hidden
  hidden=$(realpath "$(dirname "$1")")/.${1##*/}-wrapped
  while [[ -e $hidden ]]; do hidden+=_; done
  mv -- "$1" "$hidden"
  makeWrapper "$hidden" "$@"
}
