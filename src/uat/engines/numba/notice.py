"""Telling the user why the first run is slow."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    """Call `say` when Numba starts to compile, which it does not for code found in its cache."""
    from numba.core import event

    from uat.machine_code import is_kept

    class Listener(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                later = "Later runs reuse it." if is_kept() else "To keep it, set NUMBA_CACHE_DIR to a writable folder."
                say(f"Compiling the training kernel for this processor. {later}")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
