"""The lab in headless Chromium, for its tests and its benchmark."""

import contextlib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def running_lab() -> Iterator[tuple[Browser, str]]:
    with subprocess.Popen(
        [sys.executable, "-m", "uat", "lab", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline() if server.stdout else "")
            assert address, "the lab did not start"
            with (
                sync_playwright() as playwright,
                playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET) as browser,
            ):
                yield browser, address[0]
        finally:
            server.terminate()


class Tab:
    def __init__(self, browser: Browser, address: str, size: tuple[int, int] = (1366, 768)) -> None:
        self.page: Page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.errors: list[str] = []
        self.requests: list[str] = []
        self.page.on("console", lambda message: self.errors.extend([message.text] * (message.type == "error")))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.add_init_script("window.model = name => Bokeh.documents[0].get_model_by_name(name)")
        self.page.goto(address)
        self.page.wait_for_function("window.Bokeh?.documents?.[0]?.is_idle")

    def get(self, name: str, what: str) -> Any:
        return self.page.evaluate(f"model({name!r}).{what}")

    @contextlib.contextmanager
    def changing(self, name: str = "numbers") -> Iterator[None]:
        """Afterwards, wait until the text of this name is another."""
        before = self.get(name, "text")
        yield
        self.page.wait_for_function(f"before => model({name!r}).text != before", arg=before)

    def set(self, name: str, value: Any, changes: str = "numbers") -> None:
        with self.changing(changes):
            self.page.evaluate(f"value => {{ model({name!r}).value = value }}", value)

    def click(self, label: str, changes: str = "numbers") -> None:
        with self.changing(changes):
            self.page.get_by_role("button", name=label, exact=True).click()

    def pause(self) -> None:
        """Press Pause, and wait for the frames that were on their way."""
        self.page.get_by_role("button", name="Pause", exact=True).click()
        self.page.wait_for_function(
            "model('play').label == 'Play' && model('files').tags[0] == model('numbers').tags[0]"
        )

    def rmse(self) -> list[float]:
        """Training and test, of the model and then of its rival."""
        return list(map(float, re.findall("<b>(.*?)</b>", self.get("numbers", "text"))))
