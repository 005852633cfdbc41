#!/usr/bin/env bash
# Make the pictures in docs/images again, and print each study's findings and time. It takes about 30 minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
root=$PWD images=$PWD/docs/images work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=$root/.venv/bin:$PATH
mkdir -p "$images" && cd "$work"

for file in "$root"/conf/study/*.yaml; do
  name=$(basename "$file" .yaml) SECONDS=0
  uat train "study=$name" "hydra.sweep.dir=$name" progress=false >log
  echo "== $name, $SECONDS s" && sed -n '/ trials: /,/^Results:/p' log
  cp "$name/figures/study_1.png" "$images/$name.png"
done
cp depth_vs_width/figures/error_vs_params_1_compositional.png "$images/headline.png"
cp vanishing_gradients/figures/study_2.png "$images/vanishing_gradients_errors.png"

uat train -m target=runge model=mlp,linear,polynomial,piecewise_linear,spline,random_features,boosted_trees \
  model.params=10,30,100 'seed=range(3)' hydra.sweep.dir=classical >log
cp classical/figures/error_vs_params.png "$images/classical.png"
uat train target=runge model.depth=2 model.width=3 optim=precise data.n_train=60 hydra.run.dir=runge >log
uat train target=exp_sin model.depth=2 model.width=12 optim=precise hydra.run.dir=surface >log
uat inspect runge/runge-* && uat inspect surface/exp_sin-*
uat find target=formula 'target.expr=exp(-x0*x1)*sin(2*x2+x0)/(1+x1^2)' 'target.domain=[0,1]' --max 1e-3 --out find
cp find/search.png "$images"
cp runge/runge-*/inspect/{fit,units,layers,diagram}.png surface/exp_sin-*/inspect/regions.png "$images"

PYTHONPATH=$root/scripts python - "$images" <<'PYTHON'
import sys
from pathlib import Path

from bench.browser import Tab, running_lab
from PIL import Image

with running_lab() as lab:
    tab = Tab(*lab)
    tab.click("3 hinges")
    tab.page.wait_for_function("model('loss').data.step.length > 100")
    tab.pause()
    tab.page.wait_for_timeout(500)
    tab.page.screenshot(path=Path(sys.argv[1], "lab.png"))
for path in Path(sys.argv[1]).glob("*.png"):  # a palette makes them a third of the size
    Image.open(path).convert("RGB").quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)
PYTHON
