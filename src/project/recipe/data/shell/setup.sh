# shellcheck shell=bash disable=SC2154,SC1091
# Runs one derivation: bash setup.sh. Beside it lies attrs.sh, with the recipe's attributes and the
# variables named kiln*. All phases share this shell, so `cd` and `export` carry over.
#
# A line that starts with "@kiln-" is a message to torchkiln: see phase_log.h.
set -eo pipefail
shopt -s inherit_errexit nullglob
# Left to errexit, bash 5.2 adds complaints of its own about the functions that it leaves.
set -E
trap 'kilnStatus=$?; if [[ $- == *e* ]]; then exit "$kilnStatus"; fi' ERR

EXECIGNORE=$TORCHKILN_HIDDEN_PROGRAMS # See hiding.h.

kilnOwn=${BASH_SOURCE[0]%/*}
source "$kilnOwn/attrs.sh"
source "$kilnOwn/functions.sh"
source "$kilnOwn/phases.sh"
source "$kilnOwn/fixup.sh"
source "$kilnOwn/hooks.sh"
if [[ $kilnBuilder == python ]]; then source "$kilnOwn/python.sh"; fi

kilnSkips() {
  case $1 in
    checkPhase) [[ -z $doCheck ]] ;;
    installCheckPhase) [[ -z $doInstallCheck ]] ;;
    distPhase) [[ -z $doDist ]] ;;
    unpackPhase | patchPhase | configurePhase | buildPhase | installPhase | fixupPhase)
      local switch=${1%Phase}
      switch=dont${switch^}
      [[ -n ${!switch} ]]
      ;;
    *) false ;;
  esac
}

# An attribute named after a phase takes the place of its function.
runPhase() {
  if kilnSkips "$1"; then return; fi
  kilnTell phase "$1"
  local curPhase=$1
  set --
  eval "${!curPhase:-$curPhase}"
  if [[ $curPhase == unpackPhase && -n $sourceRoot ]]; then
    [[ -d $sourceRoot ]] || kilnFail "sourceRoot is '$sourceRoot', but the source has no such folder"
    cd -- "$sourceRoot"
  fi
}

kilnListPhases() {
  concatTo kilnPhases phases
  if ((${#kilnPhases[@]} > 0)); then return; fi
  local entry
  for entry in prePhases unpackPhase patchPhase preConfigurePhases configurePhase preBuildPhases \
    buildPhase checkPhase preInstallPhases installPhase preFixupPhases fixupPhase \
    installCheckPhase preDistPhases distPhase postPhases; do
    if [[ $entry == *Phases ]]; then concatTo kilnPhases "$entry"; else kilnPhases+=("$entry"); fi
  done
}

if [[ -v buildCommand ]]; then
  kilnTell phase buildCommand
  eval "$buildCommand"
else
  kilnPhases=()
  kilnListPhases
  for kilnPhase in "${kilnPhases[@]}"; do runPhase "$kilnPhase"; done
fi
runHook kilnFinish
