"""How fast the lab answers, measured in the browser up to the next painted frame."""

import statistics

from bench.browser import CHROMIUM, Tab, running_lab
from bench.measure import print_table

_REDRAW = """async units => {
    const painted = done => () => requestAnimationFrame(() => setTimeout(done))
    const drawn = new Promise(done => model("fit").properties.data.change.connect(painted(done)))
    const started = performance.now()
    model("units").value = units
    await drawn
    return performance.now() - started
}"""
_FRAMES = """async seconds => {
    let frames = 0, fresh = false
    model("fit").properties.data.change.connect(() => { fresh = true })
    const end = performance.now() + 1000 * seconds
    while (performance.now() < end) {
        await new Promise(requestAnimationFrame)
        frames += fresh
        fresh = false
    }
    return frames / seconds
}"""


def run() -> None:
    if not CHROMIUM:
        print("The lab is not measured: there is no Chromium.")
        return
    with running_lab() as (browser, address):
        tab, times = Tab(browser, address), []
        for units in range(10, 101, 5):
            times.append(tab.page.evaluate(_REDRAW, units))
            tab.page.wait_for_timeout(150)
        rows = [
            ["A slider redraws the closed-form fit (10 to 100 units, median)", f"{statistics.median(times):.0f} ms"]
        ]
        for preset in ("3 hinges", "Wide against deep"):
            tab.click(preset)
            rows.append([f"Training, in the preset '{preset}'", f"{tab.page.evaluate(_FRAMES, 4):.0f} frames a second"])
    print_table(["The lab", "Measured"], rows)
