"""What a verdict is about, besides the two architectures. In each comparison here, the first side has won."""

from uat.records.record import Record
from uat.report.checks.answer import times_above_limit
from uat.report.comparisons import Comparison
from uat.report.groups import is_table, optimizer_label
from uat.report.stats import times
from uat.settings import AUTO

INTERPOLATING = 1.5
"""A model has fitted its sample, more than the target, if its test error is so many times its training error."""


def sample_decided(comparison: Comparison) -> str:
    """With more data the loser's error would lie between its two. So it could win if the lower is low enough."""
    suffix, loser = comparison.panel.suffix, comparison.second
    train, test = loser.median(f"train_rmse{suffix}"), loser.median(f"test_rmse{suffix}")
    if test < INTERPOLATING * train or train >= comparison.first.median(f"test_rmse{suffix}"):
        return ""
    rows = loser.example.rows
    points = f"its {rows[0]:,} training points" if rows else "its training points"
    return (
        f'This is a verdict on the sample: "{loser.name}" nearly interpolates {points}, with an RMSE of {train:.2g} '
        f"there and {test:.2g} on test points, so more data could change the order."
    )


def optimiser_decided(comparison: Comparison) -> str:
    """Whether the loser's exact limit is below the winner's error."""
    loser = comparison.second
    above, limit = times_above_limit(loser.chosen), loser.median("limit_rmse")
    if not above or limit >= comparison.first.median("train_rmse"):
        return ""
    return (
        f'The optimiser decided it: under {optimizer_label(loser.example.settings)}, "{loser.name}" ends '
        f"{times(above)} times above its exact limit, {limit:.2g}, which is below the other's error."
    )


def on_other_points(comparison: Comparison) -> str:
    points = dict(zip((comparison.first.name, comparison.second.name), comparison.points, strict=True))
    if len(set(points.values())) == 1:
        return ""
    return " and ".join(f'"{name}" had {count:,}' for name, count in points.items()) + " training points."


def at_one_rate(comparison: Comparison) -> str:
    rates = comparison.second.values("optim.lr")
    if len(rates) > 1 or rates[0] in (None, AUTO) or comparison.is_of_one_model:
        return ""
    return f"This holds at optim.lr={rates[0]:g}, the only rate tried."


def what_the_loser_lacked(comparison: Comparison) -> str:
    """`precise` finds any module's linear output layer, but knows the units only of plain layers in series."""

    def has_units_to_move(record: Record) -> bool:
        settings = record.settings
        is_in_series = not settings.get("model.residual") and settings.get("model.norm", "none") == "none"
        return settings["model.name"] not in ("custom", "kan", "fourier") and is_in_series

    winner, loser = comparison.first.example, comparison.second.example
    are_precise = all(record.settings.get("optim.name") == "precise" for record in (winner, loser))
    if not (are_precise and has_units_to_move(winner)) or has_units_to_move(loser):
        return ""
    return f'Under precise, only "{comparison.first.name}" had its units placed and moved, which takes plain layers.'


def table_decided(comparison: Comparison) -> str:
    return sample_decided(comparison) if is_table(comparison.first.example) else ""
