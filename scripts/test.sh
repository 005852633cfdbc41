#!/usr/bin/env bash
# Run the tests. Further arguments go to pytest: `-m slow` runs the few that would take .ci/run past 10 minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
# Hundreds of processes import uat, and would each compile it where PYTHONDONTWRITEBYTECODE is set.
.venv/bin/python -m compileall -q src
# The tests run a process for each core, so more threads would only wait for each other.
export OMP_NUM_THREADS=1
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 "$@"
