#!/usr/bin/env bash
# Make .venv in the checkout and install uat there, with the extras named in $1, at the pinned versions.
# Set PYTHON to choose the interpreter, and UV_TORCH_BACKEND=cpu for torch's small build without CUDA.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=${1:-}
stamp=.venv/installed-${extras:-core}
wanted="$PWD $(cat pyproject.toml constraints.txt | cksum)"
[ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && exit 0

path_if_new_enough() {
  "$1" -c 'import sys; print(sys.executable) if sys.version_info >= (3, 14) else sys.exit(1)' 2>/dev/null
}

find_python() {
  if [ -n "${PYTHON:-}" ]; then
    path_if_new_enough "$PYTHON"
    return
  fi
  # Inside the checkout, pyenv offers only the version in .python-version.
  path_if_new_enough python3.14 || (cd / && { path_if_new_enough python3 || path_if_new_enough python3.15; })
}

if [ ! -e .venv ]; then
  python=$(find_python) || {
    echo "uat needs Python 3.14 or later, and ${PYTHON:-python3} is not that. Set PYTHON to one that is." >&2
    exit 1
  }
  echo "Making $PWD/.venv with $("$python" --version)." >&2
  "$python" -m venv .venv
elif ! path_if_new_enough .venv/bin/python >/dev/null; then
  echo "$PWD/.venv has no Python 3.14 or later. Delete it, and run this again." >&2
  exit 1
fi

echo "Installing uat${extras:+ with the extras $extras} and its libraries there, with uv. This happens once." >&2
if [ -z "${UV_TORCH_BACKEND:-}" ]; then
  echo "On Linux, torch with CUDA is a download of 3 GB. The README says how to do without it." >&2
fi
.venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
.venv/bin/uv pip install --python .venv/bin/python --compile-bytecode --constraint constraints.txt \
  --editable ".${extras:+[$extras]}" 2>&1 | grep --line-buffered -v '^ + ' >&2
echo "$wanted" >"$stamp"
