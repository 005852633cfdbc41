"""Telling the user why the first run is slow."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    """Call `say` when Numba starts to compile, which it does not for code found in its cache."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                say("Compiling the training kernel for this processor. Later runs reuse it.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
