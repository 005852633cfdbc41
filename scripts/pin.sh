#!/usr/bin/env bash
# Write constraints.txt from the versions in .venv. Torch pins its own CUDA packages, which differ by platform.
set -euo pipefail
cd "$(dirname "$0")/.."
{
  echo "# The versions that scripts/setup.sh installs. Written by scripts/pin.sh."
  .venv/bin/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools |
    grep -viE '^(nvidia|cuda|triton)' | sed 's/+.*//'
} >constraints.txt
