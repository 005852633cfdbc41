"""The progress bar."""

import sys

from tqdm import tqdm

from uat.sweep.outcomes import News


class Progress:
    """Advances by estimated work, not by trials, so that the time left is right when their sizes differ."""

    def __init__(self, label: str, work: float, trials: int, shown: bool) -> None:
        self._work, self._trials, self._said = work, trials, set[str]()
        self._bar = tqdm(
            desc=label,
            total=work,
            disable=not shown,
            smoothing=0.05,
            mininterval=0.1 if sys.stderr.isatty() else 5.0,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}",
        )

    def __call__(self, news: News, finished: int) -> None:
        if news.message and news.message not in self._said:
            self._said.add(news.message)
            tqdm.write(news.message, file=sys.stderr)
        self._bar.set_postfix_str(f"{finished} of {self._trials} done", refresh=False)
        # A pack that is run again reports some of its work twice.
        self._bar.update(max(0.0, min(news.work, 0.9999 * self._work - self._bar.n)))
        if finished == self._trials:
            self._bar.n = self._work

    def close(self) -> None:
        self._bar.close()
