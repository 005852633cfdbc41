#!/usr/bin/env bash
# Test and time uat on a CUDA GPU, in stages of at most 5 minutes, the most telling first.
#
#   scripts/gpu.sh                  every stage
#   scripts/gpu.sh sweep tests      only these
#
# A stage that fails does not stop the next. What they print is added to the file named in REPORT, by default
# outputs/gpu.md, and its tables are those of docs/performance.md.
#
# It runs in .venv, where JAX must be a build for CUDA. On a machine with no network, set WHEELS to a folder. It then
# makes .venv-gpu, which uses the torch, Triton and JAX of the Python in PYTHON and takes what is missing from that folder.
set -uo pipefail
wheels=${WHEELS:+$(realpath "$WHEELS")}
report=$(realpath -m "${REPORT:-$(dirname "$0")/../outputs/gpu.md}")
cd "$(dirname "$0")/.." || exit
all_stages=(probe sweep tests devices)
stage_seconds=300

install_from_wheels() {
  local base=${PYTHON:-python3} site_packages
  [ -e .venv-gpu/installed ] && return
  "$base" -m venv --without-pip .venv-gpu || return
  site_packages=$("$python" -c 'import site; print(site.getsitepackages()[0])')
  # A venv does not see the packages of another venv, so they are named here.
  "$base" -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$site_packages/base.pth"
  "$python" -m pip install --quiet --no-index --find-links "$wheels" \
    --editable . pytest pytest-xdist pytest-timeout hypothesis optax || return
  touch .venv-gpu/installed
}

limited() {
  timeout --kill-after=10 "$stage_seconds" "$@"
}

benchmark() {
  (cd scripts && limited "$python" -c "from bench import gpu; gpu.$1()")
}

run_stage() {
  case $1 in
    probe) benchmark probe ;;
    sweep) benchmark against_jax ;;
    tests)
      OMP_NUM_THREADS=1 limited "$python" -m pytest -q --numprocesses auto --maxprocesses 12 -k "not compiles" \
        tests/engines/test_gpu.py tests/engines/test_triton.py tests/in_place/test_fit.py
      ;;
    devices) benchmark by_device ;;
  esac
}

stages=("$@")
[ $# = 0 ] && stages=("${all_stages[@]}")
for stage in "${stages[@]}"; do
  if [[ " ${all_stages[*]} " != *" $stage "* ]]; then
    echo "Unknown stage '$stage'. The stages are: ${all_stages[*]}." >&2
    exit 2
  fi
done

if [ -n "$wheels" ]; then
  python=$PWD/.venv-gpu/bin/python
  install_from_wheels || exit
else
  python=$PWD/.venv/bin/python
  scripts/setup.sh dev,bench || exit
fi

unset PYTHONDONTWRITEBYTECODE # or every command would compile all that it imports
mkdir -p "$(dirname "$report")"
failed=()
for stage in "${stages[@]}"; do
  printf '\n## %s\n' "$stage" | tee -a "$report"
  started=$SECONDS
  if run_stage "$stage" 2>&1 | tee -a "$report"; then
    outcome=passed
  else
    outcome=FAILED
    failed+=("$stage")
  fi
  printf '\nStage %s %s, in %d s.\n' "$stage" "$outcome" $((SECONDS - started)) | tee -a "$report"
done
echo "The report is in $report. Stages that failed: ${failed[*]:-none}."
[ ${#failed[@]} = 0 ]
