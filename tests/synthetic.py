"""Records with a known truth."""

from uat.records.record import Curve, Record


def record(depth, params, seed, val, test, *, activation="relu", lr=0.01, rows=None, status="ok", **more):
    settings = {"target.name": "table" if rows else "runge", "model.name": "mlp", "model.activation": activation}
    settings |= {
        "model.depth": depth,
        "model.params": params,
        "optim.name": "adam",
        "optim.lr": lr,
        "optim.weight_decay": 0.0,
    }
    settings |= (
        {"seed": seed, "data.seed": seed, "dtype": "float64"}
        | ({"data.split": "random"} if rows else {})
        | more.pop("settings", {})
    )
    results = {
        "activation": activation,
        "depth": depth,
        "width": params // depth,
        "params": params,
        "flop": 1e3 * params,
    }
    if status == "ok":
        results |= {"train_rmse": test, "test_rmse": test} | ({} if val is None else {"val_rmse": val}) | more
    curve = Curve([0, 5, 10], [1.0, 0.5, test], [1.0, 0.6, test])
    name = f"{activation}-{depth}-{params}-{lr}-{seed}"
    return Record(
        trial=name, status=status, settings=settings, results=results, rows=rows, curve=curve, tune=["optim.lr"]
    )


def power_laws(rng, laws, seeds, sizes=(50, 100, 200, 400, 800), noise=0.1):
    """error = scale * params^exponent for each depth, with luck for the seed, for the trial, and for the split."""
    records = []
    for seed in range(seeds):
        data_luck = rng.lognormal(0, 0.3)
        for depth, (scale, exponent) in laws.items():
            for params in sizes:
                error = scale * params**exponent * data_luck * rng.lognormal(0, noise)
                records.append(record(depth, params, seed, *(error * rng.lognormal(0, 0.02, 2))))
    return records
