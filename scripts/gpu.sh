#!/usr/bin/env bash
# Run the GPU tests and the GPU benchmark, which prints the tables for docs/performance.md.
#
#   scripts/gpu.sh           uses .venv, which needs the dev and bench extras and JAX for CUDA
#   scripts/gpu.sh WHEELS    needs no network: it uses the torch, Triton and JAX of the Python in PYTHON,
#                            and installs what else is missing from the folder WHEELS, hatchling and editables too
set -euo pipefail
wheels=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python
if [ -n "$wheels" ]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  base=${PYTHON:-python3}
  "$base" -m venv --without-pip "$scratch/venv"
  python=$scratch/venv/bin/python
  # A venv does not see the packages of another venv, so they are named here.
  "$base" -c 'import site; print(*site.getsitepackages(), sep="\n")' \
    >"$("$python" -c 'import site; print(site.getsitepackages()[0])')/base.pth"
  "$python" -m pip install --quiet --no-index --find-links "$wheels" \
    --editable . pytest pytest-xdist pytest-timeout hypothesis optax
fi

# This also measures the machine, which nothing may disturb.
"$python" -c 'from uat.sweep.devices import named_gpus; print(named_gpus("cuda"))'
status=0
OMP_NUM_THREADS=1 "$python" -m pytest -q --numprocesses 8 -k "not compiles" \
  tests/engines/test_gpu.py tests/engines/test_triton.py || status=$?
(cd scripts && "$python" -c 'from bench import gpu; gpu.run()')
exit $status
