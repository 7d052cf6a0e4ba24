#!/usr/bin/env bash
# Runs every linter, on tests too. `make lint` installs them first.
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

# Files under data/ are templates for other projects.
files '*.cpp' '*.h' '*.cu' ':!src/*/data/*' | xargs -0 clang-format --dry-run -Werror
files '*.sh' '*.bash' .ci/run | xargs -0 shellcheck
.venv/bin/ruff check --quiet
.venv/bin/ruff format --check --quiet
# Scripts import their neighbours, so each folder is a program of its own.
files '*.py' ':!:*tests/*' ':!:*/template/*' | xargs -0 dirname | sort -u | while read -r folder; do
  .venv/bin/mypy --no-error-summary "$folder"/*.py
done

# One translation unit for each folder, so that the libraries' headers are read once for it.
units=${BUILD:-build}/lint
rm -rf "$units"
mkdir -p "$units"
files 'src/*.cpp' 'tests/*.cpp' ':!src/*/data/*' | while read -r -d '' file; do
  folder=$(dirname "$file")
  echo "#include \"$PWD/$file\"" >>"$units/${folder//\//-}.cpp"
done
{ printf '%s\0' "$units"/*.cpp && files 'fuzz/*.cpp' 'campaign/*.cpp'; } |
  xargs -0 -P "$(nproc)" -I{} clang-tidy --quiet --config-file=.clang-tidy {} -- \
    -std=c++20 -I"$PWD/src" -I"$PWD/tests" -DKILN_VERSION='"0"' 2> >(grep -v 'warnings generated' >&2)
