#!/usr/bin/env bash
# Make .venv in the checkout and install uat there, with the extras named in $1, at the pinned versions.
# Further arguments go to pip. Set PYTHON to choose the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=${1:-}
stamp=.venv/installed-${extras:-core}
wanted="$PWD $(cat pyproject.toml constraints.txt | cksum)"
[ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && exit 0

python=${PYTHON:-python3}
if [ ! -x .venv/bin/python ]; then
  "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || {
    echo "uat needs Python 3.11 to 3.13, but $python is $("$python" --version). Set PYTHON to another." >&2
    exit 1
  }
  "$python" -m venv .venv
fi
echo "Installing uat into $PWD/.venv. This happens once, and can take a few minutes." >&2
.venv/bin/python -m pip install --quiet "${@:2}" --constraint constraints.txt --editable ".${extras:+[$extras]}"
echo "$wanted" >"$stamp"
