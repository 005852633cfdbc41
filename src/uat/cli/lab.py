"""`uat lab`"""

import argparse
import contextlib
import errno
import importlib.util

from uat.errors import UatError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("uat lab", description="Serve the interactive page, to this machine alone.")
    parser.add_argument("--port", type=int, default=5006, help="default: 5006; 0 takes any that is free")
    port = parser.parse_args(arguments).port
    if not importlib.util.find_spec("bokeh"):
        raise UatError('uat lab needs the lab extra: run pip install ".[lab]" in the uat checkout.')
    if not 0 <= port < 2**16:
        raise UatError("--port must be from 0 to 65535.")

    from uat.lab.server import serve

    try:
        with contextlib.suppress(KeyboardInterrupt):
            serve(port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise UatError(f"Port {port} is in use. Choose another with --port.") from None
    return 0
