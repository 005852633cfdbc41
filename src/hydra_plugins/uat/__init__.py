"""uat's sweeper and launcher. Every Hydra app in the environment imports these, so they import no uat."""
