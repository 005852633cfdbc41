import base64
import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from bench.browser import CHROMIUM, Tab, running_lab
from helpers import command

pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH"), pytest.mark.xdist_group("lab")]


@pytest.fixture(scope="module")
def lab():
    with running_lab() as running:
        yield running


@pytest.fixture
def tab(lab):
    tab = Tab(*lab)
    yield tab
    assert not tab.errors and all(url.startswith((lab[1], "data:")) for url in tab.requests)
    tab.page.close()


def hinges(tab):
    return tab.get("hinges", "data.y.filter(Number.isNaN).length")


def check_commands(tab, folder):
    """Run what the page prints, with the files that it offers."""
    text, shown = tab.get("command", "text"), tab.mse()
    for name, content in re.findall(r'download="(.*?)" href=".*?base64,(.*?)"', text):
        (folder / name).write_bytes(base64.b64decode(content))
    for index, line in enumerate(re.findall("<code>(.*?)</code>", text)):
        result = command(*shlex.split(html.unescape(line))[1:], "report=false", f"hydra.run.dir=out{index}", cwd=folder)
        assert result.returncode == 0, result.stderr
        row = pd.read_csv(folder / f"out{index}" / "results.csv").iloc[0]
        assert [row.train_rmse**2, row.test_rmse**2] == pytest.approx(
            shown[2 * index : 2 * index + 2], rel=1e-3, abs=1e-20
        )
    assert len(shown) == 2 * (index + 1)


def test_the_units_slider_changes_the_hinges_in_its_own_tab_alone(lab, tab, tmp_path):
    other, before = Tab(*lab), hinges(tab)
    with tab.changing():
        tab.page.locator(".uat-units .noUi-base").click()
    assert before == 8 < hinges(tab) == tab.get("units", "value") and hinges(other) == 8
    other.page.close()
    check_commands(tab, tmp_path)


def test_eighty_units_overfit_and_decay_helps(tab):
    tab.click("80 units overfit")
    train, test = tab.mse()
    tab.click("... then more decay")
    assert hinges(tab) == 80 and test > 3 * train and tab.mse()[1] < 0.8 * test and tab.mse()[0] > train


def test_training_lowers_the_loss_and_the_command_gives_the_numbers_shown(tab, tmp_path):
    tab.click("Wide against deep")
    tab.page.wait_for_function("model('loss').data.step.length > 15")
    tab.click("Pause", changes="command")
    tab.click("Step", changes="command")
    losses = tab.get("loss", "data.train.join()").split(",")
    assert float(losses[-1]) < float(losses[0]) / 10
    check_commands(tab, tmp_path)


def test_dragging_a_point_ripples_through_the_polynomial_alone(tab, tmp_path):
    tab.click("Drag one point")
    before = tab.mse()
    x, y = tab.page.evaluate(
        """() => {
            const view = Bokeh.index.find_one(model("line")), box = view.el.getBoundingClientRect()
            return [box.x + view.frame.x_scale.compute(0), box.y + view.frame.y_scale.compute(1.4)]
        }"""
    )
    with tab.changing():
        tab.page.mouse.move(x, y)
        tab.page.mouse.down()
        tab.page.mouse.move(x, y - 60, steps=12)
        tab.page.mouse.up()
    after = tab.mse()
    assert after[1] > 2 * before[1] and after[1] > 10 * after[3] and tab.get("train", "data.x.length") == 11
    check_commands(tab, tmp_path)


def test_weights_by_hand_and_two_inputs(tab, tmp_path):
    tab.set("method", "construction")
    tab.set("w2", 2.0)
    assert hinges(tab) == 3 and tab.get("kinks", "data.x.join()").split(",")[-2].startswith("-0.2")
    check_commands(tab, tmp_path)
    tab.set("method", "random_features")
    tab.set("target", "exp_sin")
    assert (
        tab.get("surface", "visible")
        and "linear regions" in tab.get("numbers", "text")
        and tab.get("edges", "data.x.length") > 20
    )


def test_bad_input_shows_a_message_keeps_the_state_and_runs_nothing(tab, tmp_path):
    tab.set("target", "formula")
    before, ran = tab.mse(), tmp_path / "ran"
    attempts = [
        ("expr", "sin(<b>"),
        ("expr", f"__import__('os').mkdir('{ran}')"),
        ("activation", "os.system"),
        ("target", "python"),
        ("units", 10**9),
    ]
    for name, value in attempts:
        tab.set(name, value, changes="message")
        assert tab.mse() == before and "<b>" not in tab.get("message", "text") and tab.get("message", "visible")
    tab.set("units", 9)
    assert not ran.exists() and hinges(tab) == 9 and not tab.get("message", "visible")


def test_an_uploaded_table(tab, tmp_path):
    def upload(name, content, changes):
        with tab.changing(changes):
            tab.page.locator("input[type=file]").set_input_files(
                {"name": name, "mimeType": "text/csv", "buffer": content}
            )

    x = np.linspace(1, 5, 40)
    good = pd.DataFrame({"<i>load</i> (kN)": x, "$$y$$": np.sqrt(x)}).to_csv(sep=";", decimal=",").encode()
    upload("../../mine.csv", good, "numbers")
    before = tab.mse()
    upload("bad.csv", b"a,b\n1,2\n3\n", "message")
    assert (
        "has 2 columns, but this row has 1" in tab.get("message", "text") and tab.mse() == before and before[1] < 0.01
    )
    tab.set("units", 5)
    (tmp_path / "table.csv").write_bytes(good)
    check_commands(tab, tmp_path)


def test_a_page_from_another_origin_cannot_connect(lab):
    import asyncio
    import concurrent.futures

    from bokeh.util.token import generate_jwt_token, generate_session_id
    from tornado.httpclient import HTTPClientError, HTTPRequest
    from tornado.websocket import websocket_connect

    async def connects(origin):
        request = HTTPRequest(lab[1].replace("http", "ws") + "ws", headers={"Origin": origin})
        try:
            (
                await websocket_connect(request, subprotocols=["bokeh", generate_jwt_token(generate_session_id())])
            ).close()
        except HTTPClientError as error:
            return error.code
        return 101

    with concurrent.futures.ThreadPoolExecutor() as pool:  # Playwright's event loop has this thread
        origins = (lab[1].rstrip("/"), "http://example.invalid", "http://127.0.0.1:1")
        assert [pool.submit(asyncio.run, connects(origin)).result() for origin in origins] == [101, 403, 403]
