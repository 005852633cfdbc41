"""A real TensorBoard process on loopback."""

import contextlib
import json
import re
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

import psutil
import pytest


@contextlib.contextmanager
def serving(*arguments):
    server = psutil.Popen([sys.executable, "-m", *arguments, "--port", "0"], stderr=subprocess.PIPE, text=True)
    try:
        address = next(match[0] for line in server.stderr if (match := re.search(r"http://127.0.0.1:\d+", line)))

        def get(path, ready, body=None, **query):
            for _ in range(150):
                url = f"{address}/data/{path}?{urllib.parse.urlencode(query)}"
                request = urllib.request.Request(url, body, {"Content-Type": "text/plain"})
                with contextlib.suppress(urllib.error.HTTPError), urllib.request.urlopen(request, timeout=20) as reply:
                    if ready(answer := json.load(reply)):
                        return answer
                time.sleep(0.2)
            pytest.fail(f"TensorBoard never served {path}")

        yield get
    finally:
        for process in (*server.children(recursive=True), server):
            process.terminate()
        server.communicate()
