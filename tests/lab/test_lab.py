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


def file_input(tab):
    tab.page.get_by_text("Data", exact=True).click()
    return tab.page.locator("input[type=file]")


def upload(tab, name, content, changes="numbers"):
    with tab.changing(changes):
        file_input(tab).set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def on_screen(tab, x, y):
    return tab.page.evaluate(
        """([x, y]) => {
            const view = Bokeh.index.find_one(model("line")), box = view.el.getBoundingClientRect()
            return [box.x + view.frame.x_scale.compute(x), box.y + view.frame.y_scale.compute(y)]
        }""",
        [x, y],
    )


def drag(tab, x, y):
    tab.page.wait_for_function("Bokeh.documents[0].is_idle")
    tab.page.wait_for_timeout(300)
    x, y = on_screen(tab, x, y)
    with tab.changing():
        tab.page.mouse.move(x, y)
        tab.page.mouse.down()
        tab.page.mouse.move(x, y - 60, steps=12)
        tab.page.mouse.up()


def values(tab, name, column="y"):
    return np.array(tab.page.evaluate(f"Array.from(model({name!r}).data.{column}, String)"), float)


def check_commands(tab, folder):
    """Run what the page prints, with the files that it offers."""
    text, shown = tab.get("command", "text") + tab.get("files", "text"), tab.rmse()
    for name, content in re.findall(r'download="(.*?)" href=".*?base64,(.*?)"', text):
        (folder / name).write_bytes(base64.b64decode(content))
    for index, line in enumerate(re.findall("<code>(.*?)</code>", text)):
        result = command(*shlex.split(html.unescape(line))[1:], "report=false", f"hydra.run.dir=out{index}", cwd=folder)
        assert result.returncode == 0, result.stderr
        row = pd.read_csv(folder / f"out{index}" / "results.csv").iloc[0]
        assert [row.train_rmse, row.test_rmse] == pytest.approx(shown[2 * index : 2 * index + 2], rel=1e-3, abs=1e-10)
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
    train, test = tab.rmse()
    tab.click("... then more decay")
    assert hinges(tab) == 80 and test**2 > 3 * train**2 and tab.rmse()[1] ** 2 < 0.8 * test**2 and tab.rmse()[0] > train


def test_training_lowers_the_loss_and_the_command_gives_the_numbers_shown(tab, tmp_path):
    tab.click("Wide against deep")
    tab.page.wait_for_function("model('loss').data.step.length > 15")
    tab.pause()
    tab.click("Step", changes="command")
    losses = tab.get("loss", "data.train.join()").split(",")
    assert float(losses[-1]) ** 2 < float(losses[0]) ** 2 / 10
    check_commands(tab, tmp_path)


def test_dragging_a_point_ripples_through_the_polynomial_alone(tab, tmp_path):
    tab.click("Drag one point")
    before = tab.rmse()
    drag(tab, 0, 1.4)
    after = tab.rmse()
    assert (
        after[1] ** 2 > 2 * before[1] ** 2
        and after[1] ** 2 > 10 * after[3] ** 2
        and tab.get("train", "data.x.length") == 11
    )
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
    before, ran = tab.rmse(), tmp_path / "ran"
    attempts = [
        ("expr", "sin(<b>"),
        ("expr", f"__import__('os').mkdir('{ran}')"),
        ("activation", "os.system"),
        ("target", "python"),
        ("units", 10**9),
    ]
    for name, value in attempts:
        tab.set(name, value, changes="message")
        assert tab.rmse() == before and "<b>" not in tab.get("message", "text") and tab.get("message", "visible")
    tab.set("units", 9)
    assert not ran.exists() and hinges(tab) == 9 and not tab.get("message", "visible")


def test_an_uploaded_table(tab, tmp_path):
    x = np.linspace(1, 5, 40)
    good = pd.DataFrame({"<i>load</i> (kN)": x, "$$y$$": np.sqrt(x)}).to_csv(sep=";", decimal=",").encode()
    upload(tab, "../../mine.csv", good, "numbers")
    before = tab.rmse()
    upload(tab, "bad.csv", b"a,b\n1,2\n3\n", "message")
    assert (
        "has 2 columns, but this row has 1" in tab.get("message", "text") and tab.rmse() == before and before[1] < 0.1
    )
    tab.set("units", 5)
    (tmp_path / "table.csv").write_bytes(good)
    check_commands(tab, tmp_path)


def test_the_simplest_table_survives_a_preset_loads_again_and_swaps_its_columns(tab, tmp_path):
    content = b'"Length, mm",y\n1,2\n2,4.5\n3,6\n4,8.5\n5,10\n'
    upload(tab, "t.csv", content.replace(b'"Length, mm"', b"x"))
    upload(tab, "t.csv", content, changes="command")
    before = tab.rmse()
    (tmp_path / "table.csv").write_bytes(content)
    check_commands(tab, tmp_path)
    tab.click("80 units overfit")
    upload(tab, "t.csv", content)
    tab.click("80 units overfit")
    tab.set("target", "table")
    tab.set("units", 8)
    assert tab.rmse() == before
    tab.set("table_y", "Length, mm")
    assert tab.get("table_x", "value") == ["y"] and not tab.get("message", "visible")


def test_wide_against_deep_shows_both_nets_on_a_small_screen(lab):
    tab = Tab(*lab, size=(1024, 768))
    tab.click("Wide against deep")
    tab.page.wait_for_function("model('rival_loss').data.step.length > 5")
    assert "train.steps=0 " not in tab.get("command", "text")
    text = tab.get("numbers", "text")
    assert "depth 1, width 25, 76 parameters" in text and "depth 3, width 5, 76 parameters" in text
    tab.pause()
    for element in [*tab.page.locator(".uat-numbers b").all(), tab.page.get_by_role("button", name="Undo")]:
        box = element.bounding_box()
        assert box["x"] + box["width"] <= 1024 and box["y"] + box["height"] <= 768
    labels = tab.page.evaluate("model('losses').left[0].formatter.doFormat([0.5, 0.01, 2e-5], {loc: 0})")
    assert labels == ["0.5", "0.01", "2e-5"]
    tab.page.close()


def test_an_interpolant_changes_only_beside_the_point_that_moves(tab):
    for name, value in (("method", "polynomial"), ("units", 12), ("points", 12), ("rival", "piecewise_linear")):
        tab.set(name, value)
    x, y, before = values(tab, "train", "x"), values(tab, "train"), values(tab, "rival_fit")
    first, moved, *_ = np.argsort(x)
    drag(tab, x[first], y[first])
    is_far = values(tab, "rival_fit", "x") > x[moved]
    assert "segments through 12 points" in tab.get("numbers", "text") and tab.rmse()[2] < 1e-9
    np.testing.assert_allclose(values(tab, "rival_fit")[is_far], before[is_far], atol=1e-9)


def test_a_message_stays_while_playing_and_is_in_the_pages_own_terms(tab):
    tab.set("target", "formula")
    tab.set("method", "mlp")
    tab.click("Play")
    for formula, wanted in (("log(x)", "not finite"), ("exp(400*x)", "draws only up to")):
        tab.set("expr", formula, changes="message")
        frames = tab.get("loss", "data.step.length")
        tab.page.wait_for_function(f"model('loss').data.step.length > {frames + 3}")
        message = tab.get("message", "text")
        assert tab.get("message", "visible") and wanted in message and "target." not in message
    tab.set("target", "table", changes="message")
    assert tab.get("target", "value") == "formula"


def test_a_large_file_gets_a_message_and_the_page_lives_on(tab, tmp_path):
    (tmp_path / "big.csv").write_bytes(b"x,y\n" + b"1.5,2.25\n" * 3_000_000)
    with tab.changing("message"):
        file_input(tab).set_input_files(tmp_path / "big.csv")
    assert "28 MB" in tab.get("message", "text")
    tab.set("units", 9)


def test_dragging_keeps_the_rows_that_are_not_drawn(tab):
    x = np.random.default_rng(0).random(5000)
    upload(tab, "t.csv", pd.DataFrame({"x": x, "y": np.sin(6 * x)}).to_csv(index=False).encode())
    drag(tab, values(tab, "train", "x")[0], values(tab, "train")[0])
    assert "1,000 of the 3,750 training points are drawn" in tab.get("numbers", "text")
    assert "points.csv" in tab.get("command", "text")


def test_pause_stops_a_slow_browser_within_a_few_frames(tab):
    tab.click("3 hinges")
    tab.page.evaluate(
        "model('loss').properties.data.change.connect(() => { for (const t = Date.now(); Date.now() < t + 300; ); })"
    )
    tab.page.wait_for_timeout(3000)
    frames = tab.page.evaluate("() => { model('play').active = false; return model('loss').data.step.length }")
    tab.page.wait_for_function("model('play').label == 'Play'")
    assert 2 < frames <= tab.get("loss", "data.step.length") <= frames + 3


def test_undo_brings_back_the_trained_network_after_a_stray_click(tab):
    tab.click("3 hinges")
    tab.page.wait_for_function("model('loss').data.step.length > 10")
    tab.pause()
    trained = tab.get("numbers", "text")
    with tab.changing():
        tab.page.mouse.click(*on_screen(tab, -0.5, 1.0))
    assert "step 0" in tab.get("numbers", "text")
    tab.click("Undo")
    assert tab.get("numbers", "text") == trained


def test_the_pale_lines_and_the_bias_add_up_to_the_fit_and_two_inputs_show_the_truth(tab):
    units = values(tab, "hinges").reshape(8, -1)[:, :-1]
    np.testing.assert_allclose(units.sum(axis=0) + values(tab, "bias")[0], values(tab, "fit"), atol=1e-3)
    tab.set("target", "product")
    corner = tab.get("true_image", "data.image[0][0]")
    assert corner == pytest.approx((1.08 - 1.08 / 60) ** 2, rel=1e-5) and tab.get("true_surface", "visible")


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
