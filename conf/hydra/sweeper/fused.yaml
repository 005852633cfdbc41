_target_: uat.config.sweeper.FusedSweeper
params: {}
