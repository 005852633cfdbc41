_target_: hydra_plugins.uat.launcher.FusedLauncher
