#!/usr/bin/env bash
# Depth against width at equal parameter counts. Further arguments are overrides.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/uat train -m target=compositional model.activation=gelu model.depth=1,2,4 \
  model.params=100,200,400,800,1600 optim.lr=1e-2,3e-2 'seed=range(3)' train.steps=4000 "$@"
