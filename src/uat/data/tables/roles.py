"""Which columns are the inputs and the outputs: those that the user names, a fitted model's, or all that are usable."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from uat.data.dataset import Column, Request
from uat.data.tables.cells import normal
from uat.data.tables.columns import Read, read_named_input, read_output
from uat.data.tables.inputs import InputArray, InputColumns, Inputs
from uat.data.tables.new_rows import check_against, declare_types, inputs_like
from uat.data.tables.usable import usable_inputs
from uat.data.tables.values import Values
from uat.errors import UatError
from uat.settings import listed

_MOST_LISTED = 60


class Roles(NamedTuple):
    inputs: Inputs
    outputs: list[Read]
    notes: list[str]
    """On the columns that are left out."""


def roles_of(values: Values, request: Request) -> Roles:
    target, like, cells = request.target, request.like, values.cells
    x, y, group = (values.find_all(listed(names)) for names in (target.x, target.y, request.group))
    dropped = values.find_all(listed(target.drop), needed=False)
    for name, count in collections.Counter(x + y + dropped).items():
        if count > 1:
            raise UatError(f"The column {name!r} is named twice in target.x, target.y and target.drop.")
    values.as_text |= set(values.find_all(listed(target.text)))
    values.unused = set(dropped)

    left_out = dict.fromkeys((name for name in cells.index if name in cells.columns), "the index")
    if len(group) == 1:  # one column names the group; several describe it, and may be inputs
        left_out[group[0]] = "the group"
    left_out |= cells.unreadable | dict.fromkeys(dropped, "in target.drop")
    taken = {*x, *y, *left_out}
    others = [name for name in values.names if name not in taken]

    inputs: Inputs
    if like:
        x = _in_the_models_order(values, x, others, y, like.inputs)
        declare_types(values, x, like.inputs)
        y = _sorted_like(y, like.outputs) or y
    outputs = [read_output(values, name, request.link) for name in y]
    if like:
        inputs = inputs_like(values, x, like.inputs)
        check_against(values, inputs.reads, like.inputs, dict(like.ranges), check_codes=False)
        left_out = dict.fromkeys(others, "no input of the trial") | left_out
    elif array := InputArray.named(values, x or others):
        inputs = array
        left_out = dict.fromkeys(others, "not in target.x") | left_out
    elif x:
        inputs = InputColumns([read_named_input(values, name) for name in x])
        left_out = dict.fromkeys(others, "not in target.x") | left_out
    else:
        _refuse_images(values, others)
        reads, useless = usable_inputs(values, others, y)
        inputs, left_out = InputColumns(reads), useless | left_out

    used = {*y, *(column.name for column in inputs.columns)}
    notes = _left_out_note({name: why for name, why in left_out.items() if name not in used})
    if not inputs.columns:
        raise UatError(" ".join([f"{cells.path} has no column to use as an input.", *notes]))
    return Roles(inputs, outputs, notes)


def _left_out_note(left_out: dict[str, str]) -> list[str]:
    reasons = [f"{name!r} ({why})" for name, why in left_out.items()]
    more = f" and {len(reasons) - _MOST_LISTED:,} more" if len(reasons) > _MOST_LISTED else ""
    return [f"Left out: {', '.join(reasons[:_MOST_LISTED])}{more}. target.x chooses the inputs."] if reasons else []


def _refuse_images(values: Values, candidates: Sequence[str]) -> None:
    """Among other columns, they would lose their shape and their constant pixels."""
    for name, array in values.cells.arrays.items():
        if array.ndim > 2 and f"{name}0" in candidates:
            raise UatError(f"{values.cells.path} holds images beside other arrays. Set target.x={name} to fit those.")


def _sorted_like(names: Sequence[str], known: Sequence[Column]) -> list[str] | None:
    """Those of the names that a model has, in its order. None unless it has them all, and no others."""
    as_typed, by_normal = set(names), {normal(name): name for name in names}
    found = [column.name if column.name in as_typed else by_normal.get(normal(column.name), "") for column in known]
    return found if all(found) and len(set(found)) == len(names) else None


def _in_the_models_order(
    values: Values, named: list[str], others: list[str], outputs: Sequence[str], known: Sequence[Column]
) -> list[str]:
    """The columns for a model's inputs. Where names differ they go by position, if their order is certain."""
    known_names = {normal(column.name) for column in known}
    shared = [name for name in named or values.names if normal(name) in known_names and name not in outputs]
    if len(named) in (0, len(known)) and (by_name := _sorted_like(shared, known)):
        return by_name
    if not named and len(known) == 1:
        named = [column.name for column, _ in usable_inputs(values, others, outputs)[0]]
    if len(named) == len(known) and all(
        normal(name) == normal(column.name) or normal(name) not in known_names
        for name, column in zip(named, known, strict=True)
    ):
        return named
    wanted = ", ".join(repr(column.name) for column in known[:_MOST_LISTED])
    raise UatError(
        f"The trial of model.start takes the inputs {wanted}, which {values.cells.path} does not have under those "
        "names. Set target.x to the columns that stand for them, in that order."
    )
