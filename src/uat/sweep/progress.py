"""The progress bar."""

import sys

from tqdm import tqdm

from uat.sweep.work import Update


class Progress:
    """Advances by estimated work, not by trials, so that the time left is right when their sizes differ."""

    def __init__(self, label: str, work: float, trials: int, shown: bool) -> None:
        self._trials, self._finished, self._said = trials, 0, set[str]()
        self._work = work
        self._bar = tqdm(
            desc=label,
            total=work,
            disable=not shown,
            smoothing=0.05,
            mininterval=0.1 if sys.stderr.isatty() else 5.0,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}",
        )

    def __call__(self, update: Update) -> None:
        self._finished += update.finished
        if update.message and update.message not in self._said:
            self._said.add(update.message)
            tqdm.write(update.message, file=sys.stderr)
        self._bar.set_postfix_str(f"{self._finished} of {self._trials} done", refresh=False)
        # A pack that is split and run again reports some of its work twice.
        self._bar.update(max(0.0, min(update.work, 0.9999 * self._work - self._bar.n)))

    def close(self, complete: bool) -> None:
        if complete:
            self._finished, self._bar.n = self._trials, self._work
            self(Update())
        self._bar.close()
