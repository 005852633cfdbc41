# The defaults of all keys come from the dataclasses in uat/settings.py.
defaults:
  - uat_defaults
  - target: exp_sin
  - model: mlp
  - optim: adam
  - override hydra/sweeper: fused
  - override hydra/launcher: fused
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: "."
  output_subdir: null # each trial's folder has its own .hydra/
  job:
    name: uat
    chdir: false
  help:
    app_name: uat train
    template: |-
      usage: uat train [key=value ...]         one trial
             uat train study=NAME              a shipped study, or your own
             uat train -m [key=a,b,c ...]      a sweep over every combination

      example: uat train -m target=runge model.depth=1,2,4 model.params=100,300 'seed=range(3)'

      == Choices (group=option) ==

      $APP_CONFIG_GROUPS
      == Keys (section.key=value) ==

      $CONFIG
      Set hydra.run.dir or hydra.sweep.dir to choose where results go. --hydra-help lists Hydra's flags.
