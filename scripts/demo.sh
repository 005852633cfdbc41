#!/usr/bin/env bash
# Depth against width at equal parameter counts. Further arguments are overrides.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/uat train study=quickstart "$@"
