#!/usr/bin/env bash
# Run the GPU tests and the GPU benchmark, which prints the table for docs/performance.md.
# It uses the Python in PYTHON, which needs uat's dev extra, optax, and JAX and torch built for CUDA.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
"$python" -c 'import sys, torch; print(torch.cuda.get_device_name()) if torch.cuda.is_available() else sys.exit("Torch finds no CUDA GPU.")'
"$python" -m pytest -q --numprocesses 4 tests/engines/test_gpu.py
"$python" scripts/benchmark.py gpu
