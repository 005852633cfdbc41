_target_: hydra_plugins.uat.sweeper.FusedSweeper
params: {}
