#!/usr/bin/env bash
# Run the tests. Further arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 "$@"
