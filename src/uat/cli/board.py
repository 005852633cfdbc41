"""`uat board DIR`"""

import argparse
import contextlib
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from uat.errors import UatError, choose
from uat.records.answer import search_answer_in
from uat.records.events import EVENTS, without_hparams
from uat.records.record import Record, common_tune
from uat.records.store import gather
from uat.records.study import study_in
from uat.records.table import rows
from uat.report.board import MOST_RUNS, write_board
from uat.report.conclusions import conclude

_FIRST_PAGE = b"""<!doctype html><script>
const settings = JSON.parse(localStorage._tb_global_settings || "{}");
localStorage._tb_global_settings = JSON.stringify({...settings, ignoreOutliers: false, scalarSmoothing: 0});
location.replace("?uat" + location.hash);
</script>"""


def _selected(records: list[Record], conditions: list[str]) -> list[Record]:
    table = {row["trial"]: row for row in rows(records)}
    facts = {record.trial: record.settings | table[record.trial] for record in records}
    for condition in conditions:
        key, equals, wanted = condition.partition("=")
        if not equals:
            raise UatError(f"Select trials as key=value or key=a,b, not as {condition!r}.")
        choose("key", key, dict.fromkeys(name for each in facts.values() for name in each))
        values = {_comparable(value) for value in wanted.split(",")}
        records = [record for record in records if _comparable(facts[record.trial].get(key)) in values]
    if not records:
        raise UatError(f"No trial has {' '.join(conditions)}.")
    return records


def _comparable(value: object) -> object:
    try:
        return float(str(value))
    except ValueError:
        return str(value).lower()


def _server(app: WSGIApplication, flags: argparse.Namespace) -> Any:
    """TensorBoard crops the best curves as outliers, and smooths the medians. Only the browser can tell it not to."""
    from tensorboard import program

    def with_settings(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/" or "text/html" not in environ.get("HTTP_ACCEPT", "") or environ["QUERY_STRING"]:
            return app(environ, start_response)
        start_response("200 OK", [("Content-Type", "text/html")])
        return [_FIRST_PAGE]

    return program.create_port_scanning_werkzeug_server(with_settings, flags)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "uat board", description="Open TensorBoard on a sweep, with a curve for each architecture."
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "conditions", nargs="*", metavar="KEY=VALUE", help="show only these trials, and each one's own curves"
    )
    parser.add_argument("--port", type=int, help="default: 6006, or the next that is free")
    options = parser.parse_intermixed_args(arguments)
    records = _selected(gather([options.folder])[0], options.conditions)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="uat-board-") as name:
        logdir = Path(name)
        tune, figures = common_tune(records), sorted(options.folder.glob("figures/*.png"))
        answers = conclude(records, tune, study_in(options.folder), search_answer_in(options.folder)).answers
        shown, total = write_board(records, tune, answers, figures, logdir)
        own = records if len(records) <= (MOST_RUNS + 90 - shown if options.conditions else 20) else []
        for record in own:
            if (events := options.folder / record.trial / EVENTS).is_file():
                (logdir / "trials" / record.trial).mkdir(parents=True)
                (logdir / "trials" / record.trial / EVENTS).write_bytes(without_hparams(events.read_bytes()))
        hint = "" if own else " Select fewer trials, as in seed=0 model.depth=2, to see each one's own curves."
        print(f"Showing {shown:,} of {total:,} architectures, from {len(records):,} trials.{hint}", flush=True)

        from tensorboard import program

        board = program.TensorBoard(server_class=_server)
        board.configure(logdir=name, host="127.0.0.1", port=options.port)
        return int(board.main())
    return 0
