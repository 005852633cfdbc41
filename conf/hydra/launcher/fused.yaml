_target_: uat.config.launcher.FusedLauncher
