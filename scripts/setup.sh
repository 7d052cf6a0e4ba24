#!/usr/bin/env bash
# Installs what a checkout needs, and returns at once if it is all there.
#   setup.sh packages PURPOSE   the Debian packages for build, test, lint, fuzz, cross or corpus
#   setup.sh venv               .venv with Torch, the test tools, and nvcc if the machine has none
#   setup.sh ecosystem          the same in .venv/ecosystem, with what the packages of `make ecosystem` import
#   setup.sh tools              the programs from conda-forge that tests use, in .venv/tools
set -euo pipefail
cd "$(dirname "$0")/.."

# One line for each package: its purpose, then its name.
packages() {
  awk -v purpose="$1" '$1 == purpose { print $2 }' <<'LIST'
build bubblewrap
build ca-certificates
build cmake
build g++
build git
build libarchive-dev
build libbz2-dev
build libcli11-dev
build libcurl4-openssl-dev
build libdeflate-dev
build libfmt-dev
build libgmock-dev
build libgtest-dev
build liblz4-dev
build liblzma-dev
build libtomlplusplus-dev
build libzstd-dev
build nettle-dev
build ninja-build
build nlohmann-json3-dev
build patch
build patchelf
build patchutils
build python3-dev
build python3-venv
build zlib1g-dev
corpus debootstrap
cross qemu-user
fuzz clang
fuzz libclang-rt-dev
lint clang-format
lint clang-tidy
lint shellcheck
test chromium
test clang
test clangd
test curl
test faketime
test fish
test hipcc
test iproute2
test libamdhip64-dev
test lld
test llvm
test munge
test nginx-light
test nix-bin
test rocm-device-libs
test slurm-client
test slurmctld
test slurmd
test strace
test zsh
LIST
}

install_packages() {
  local wanted missing=() root=() installed name
  mapfile -t wanted < <(packages "$1")
  if ! command -v dpkg-query >/dev/null; then
    echo "setup: this is not Debian or Ubuntu; make sure you have the likes of: ${wanted[*]}" >&2
    return
  fi
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for name in "${wanted[@]}"; do
    grep -qxF "installed $name" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "setup: there is no sudo; have root run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    root=(sudo)
  fi
  echo "setup: installing ${missing[*]}" >&2
  local apt=("${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  "${apt[@]}" update || echo "setup: going on with the package lists as they are" >&2
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

has_cuda_13() {
  local nvcc
  for nvcc in nvcc /usr/local/cuda/bin/nvcc; do
    [[ $("$nvcc" --version 2>/dev/null) == *"release 13."* ]] && return 0
  done
  return 1
}

install_venv() {
  local venv=$1 files=(requirements/dev.txt "${@:2}") arguments=() file stamp index
  has_cuda_13 || files+=(requirements/nvcc.txt)
  stamp=$(cat "${files[@]}" | sha256sum)
  [[ -x "$venv/bin/python" && $(cat "$venv/installed" 2>/dev/null) == "$stamp" ]] && return

  echo "setup: installing Torch and the test tools into $venv (about 5 GB)" >&2
  [[ -x "$venv/bin/pip" ]] || python3 -m venv "$venv"
  for file in "${files[@]}"; do arguments+=(-r "$file"); done
  # uv is several times quicker. It does not read pip's settings, so pip takes over if it fails.
  "$venv/bin/python" -m pip install --quiet "$(grep '^uv==' requirements/dev.txt)"
  index=${PIP_INDEX_URL:-$("$venv/bin/python" -m pip config get global.index-url 2>/dev/null || true)}
  [[ -n $index ]] && export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}
  "$venv/bin/uv" pip install --quiet --system-certs --python "$venv/bin/python" "${arguments[@]}" ||
    "$venv/bin/python" -m pip install --quiet "${arguments[@]}"
  # Also writes their bytecode, which a build never does for the target environment.
  PYTHONDONTWRITEBYTECODE='' "$venv/bin/python" -c \
    'import kernels, setuptools.build_meta, torch.utils.cpp_extension'
  echo "$stamp" >"$venv/installed"
}

install_tools() {
  [[ -x .venv/tools/bin/weed && -x .venv/tools/bin/actionlint ]] && return
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/.venv/tools" -c conda-forge seaweedfs=4.18 actionlint
  else
    echo "setup: there is no micromamba, so the tests that need SeaweedFS or actionlint will skip" >&2
  fi
}

case "${1:-} ${2:-}" in
  "packages build" | "packages test" | "packages lint" | "packages fuzz" | "packages cross" | "packages corpus") install_packages "$2" ;;
  "venv ") install_venv .venv ;;
  "ecosystem ") install_venv .venv/ecosystem requirements/ecosystem.txt ;;
  "tools ") install_tools ;;
  *)
    echo "usage: $0 packages build|test|lint|fuzz|cross|corpus, $0 venv, $0 ecosystem, or $0 tools" >&2
    exit 2
    ;;
esac
