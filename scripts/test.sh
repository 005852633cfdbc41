#!/usr/bin/env bash
# Run the tests. With --all, the slow ones too. Further arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
selection="not slow"
if [ "${1:-}" = --all ]; then
  selection=""
  shift
fi
scripts/setup.sh dev
unset PYTHONDONTWRITEBYTECODE # or each of hundreds of processes would compile all that it imports
# The tests run a process for each core, so more threads would only wait for each other.
export OMP_NUM_THREADS=1
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 -m "$selection" "$@"
