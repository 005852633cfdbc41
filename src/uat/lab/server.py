"""Serving the page on loopback, with no outside assets."""

import sys
import tempfile
from pathlib import Path

import threadpoolctl
import torch
from bokeh.application import Application
from bokeh.application.handlers.function import FunctionHandler
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from bokeh.server.util import bind_sockets
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop

from uat.engines.numba.notice import announcing_compilation
from uat.lab.experiment import Experiment
from uat.lab.page import MOST_UPLOAD_BYTES, LabPage
from uat.lab.setup import Setup


def _warm_up() -> None:
    """So that the first click waits for no compiler."""
    with (
        tempfile.TemporaryDirectory() as folder,
        announcing_compilation(lambda message: print(message, file=sys.stderr)),
    ):
        for optim in ("adam", "lm"):
            Experiment(Setup(method="mlp", optim=optim), Path(folder)).main.advance()


def serve(port: int) -> None:
    sockets, port = bind_sockets("127.0.0.1", port)
    _warm_up()
    # The models are tiny, so more threads only wait for each other. One also rounds as a sweep's workers do.
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    page = Application(FunctionHandler(LabPage))
    origins = [f"127.0.0.1:{port}", f"localhost:{port}"]
    application = BokehTornado(
        {"/": page}, extra_websocket_origins=origins, websocket_max_message_size_bytes=2 * MOST_UPLOAD_BYTES
    )
    http = HTTPServer(application)
    http.add_sockets(sockets)
    server = BaseServer(IOLoop.current(), application, http)
    server.start()
    print(f"The lab is at http://127.0.0.1:{port}/ (Ctrl-C ends it).", flush=True)
    server.io_loop.start()
