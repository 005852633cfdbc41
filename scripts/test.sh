#!/usr/bin/env bash
# Run the tests. Further arguments go to pytest: `-m slow` runs those that would take .ci/run past 10 minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
unset PYTHONDONTWRITEBYTECODE # or each of hundreds of processes would compile all that it imports
# The tests run a process for each core, so more threads would only wait for each other.
export OMP_NUM_THREADS=1
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 "$@"
