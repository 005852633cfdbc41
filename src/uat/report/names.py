"""Checking the names in a study before it trains."""

from collections.abc import Collection, Iterator

from uat.data.catalogue import TARGETS
from uat.errors import UatError, nearest
from uat.models.activations import ACTIVATIONS
from uat.models.families import FAMILIES
from uat.optim.optimizers import OPTIMIZERS
from uat.records.study import Finding, Plot, Study, Where
from uat.records.table import COLUMNS, SETTING_COLUMNS, TEXT_RESULTS, numeric_results
from uat.settings import KEY_TYPES, OPTION_KEYS, listed
from uat.usercode import is_import_path

_CHOICES: dict[str, Collection[str]] = {
    "target": TARGETS,
    "model": FAMILIES,
    "optim": OPTIMIZERS,
    "activation": ACTIVATIONS,
    "model.activation": ACTIVATIONS,
}


def check_names(study: Study, outputs: Collection[str]) -> None:
    """`outputs` are the names of the targets' outputs, each of which may have scores of its own."""
    measures = numeric_results(outputs)
    settings = [key for key in KEY_TYPES if key not in OPTION_KEYS]
    keys = [*COLUMNS, *measures, *TEXT_RESULTS, *settings]
    for say, field, name in _names(study):
        must_be_measured = field in ("of", "over", "y", "beside")
        known = measures if must_be_measured else keys
        if name not in known:
            cause = "is no measured number" if name in keys else "is no column of results.csv and no key"
            raise UatError(f"In {_place(say, study)}, {field}: {name} {cause}. {nearest(name, known)}".strip())
    for plot in study.figures:
        if len(plot.heat) not in (0, 2):
            raise UatError(f"In {_place(plot.say, study)}, heat needs two keys: the one across, and the one up.")
    for say, where in _selections(study):
        for key, wanted in where.items():
            options = _CHOICES.get(SETTING_COLUMNS.get(key, key))
            for value in map(str, wanted if isinstance(wanted, list) else [wanted]):
                if options and value not in (*options, "None") and not is_import_path(value):
                    raise UatError(f"In the study's {say!r}, there is no {key} {value!r}. {nearest(value, options)}")


def _place(say: str, study: Study) -> str:
    return f"the study's {say!r}" if study.claim else say


def _selections(study: Study) -> Iterator[tuple[str, Where]]:
    for finding in study.findings:
        for where in (finding.where, *(finding.ratio or ())):
            yield finding.say, where
    for plot in study.figures:
        named_lines = plot.lines.values() if isinstance(plot.lines, dict) else ()
        for where in (plot.where, *named_lines, *(mark.where for mark in plot.marks)):
            yield plot.say, where


def _names(study: Study) -> Iterator[tuple[str, str, str]]:
    """Each name of a column or key, after the finding or figure and the field that it stands in."""
    for say, where in _selections(study):
        yield from ((say, "where", key) for key in where)
    parts: list[Finding | Plot] = [*study.findings, *study.figures]
    for part in parts:
        for field in ("of", "over", "slope", "per", "x", "y", "beside", "lines", "panels", "heat"):
            names = getattr(part, field, None)
            for name in () if isinstance(names, dict) else listed(names):
                if (field, name) != ("y", "fit"):
                    yield part.say, field, name
