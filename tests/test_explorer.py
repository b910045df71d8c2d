import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect
from support.browser import launch_chromium

from excode_utils import explain
from excode_utils.explorer import explorer

CELL = """
from excode_utils.explorer import explorer

def model(texts):
    if any("crash" in text for text in texts):
        raise RuntimeError("<b>out of memory</b>")
    good = [0.5 + 0.4 * ("mast" in text) - 0.3 * ("नहीं" in text) for text in texts]
    return [[1 - p, p] for p in good]

explorer(model, "movie mast thi")
"""


def test_deleting_words_changes_the_prediction(lexicon_model):
    widget = explorer(lexicon_model, "khana accha, service bakwas")
    weights = explain([widget.text], lexicon_model).query("method == 'shap'")["weight"]
    assert widget.view["explanation"]["classes"][0]["methods"][1]["weights"] == pytest.approx(
        list(weights), rel=1e-4
    )
    widget.deleted = [4, 0]
    before, after = lexicon_model([widget.text, "accha, service"])
    assert widget.view["after"] == pytest.approx(after)
    probabilities = np.array([before, after])[:, before.argmax()]
    assert widget.view["logOdds"] == pytest.approx(np.log(probabilities / (1 - probabilities)))
    widget.text = "mast"
    assert (widget.deleted, widget.view["remainingText"]) == ([], "mast")


def test_empty_and_overlong_texts(lexicon_model):
    widget = explorer(lexicon_model)
    assert widget.view["explanation"] is None
    assert widget._repr_mimebundle_()[0]["image/png"].startswith(b"\x89PNG")
    widget.text = "a " * 3000
    assert "2,000 words" in widget.view["error"]
    assert "2,000 words" in widget._repr_mimebundle_()[0]["text/plain"]


def test_an_interrupted_request_waits_for_a_retry(lexicon_model):
    interrupts = [KeyboardInterrupt()]

    def predict(texts):
        if "mast" in texts and interrupts:
            raise interrupts.pop()
        return lexicon_model(texts)

    widget = explorer(predict, "a b")
    widget.set_state({"text": "mast", "request_id": 1})
    assert "Press Explain to retry" in widget.view["error"]
    widget.set_state({"request_id": 2})
    assert (widget.view["requestId"], widget.view["explanation"]["words"]) == (2, ["mast"])


def test_the_bundle_has_a_widget_a_preview_and_constant_text(lexicon_model):
    one, other = (explorer(lexicon_model, text)._repr_mimebundle_()[0] for text in ["a", "b c"])
    assert set(one) == {"application/vnd.jupyter.widget-view+json", "image/png", "text/plain"}
    assert one["text/plain"] == other["text/plain"]


@contextmanager
def start_jupyterlab(directory):
    """Yield the URL of `a.ipynb` on a local server with isolated configuration."""
    token = secrets.token_hex(8)
    variables = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        f"--IdentityProvider.token={token}",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=directory,
        env=os.environ | dict.fromkeys(variables, str(directory / "home")),
    )
    try:
        for _ in range(600):
            time.sleep(0.1)
            if started := [p for p in directory.glob("home/jpserver-*.json") if p.stat().st_size]:
                break
        yield f"{json.loads(started[0].read_text())['url']}lab/tree/a.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait()


def test_widget_in_jupyterlab_across_a_kernel_restart_and_shutdown(tmp_path):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "a.ipynb")
    expect.set_options(timeout=30_000)
    with launch_chromium() as browser, start_jupyterlab(tmp_path) as address:
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.set_default_timeout(90_000)
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
        page.goto(address)
        page.wait_for_function(f"{session}?.session?.kernel?.status === 'idle'")
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        widget, preview = page.locator(".excode-explorer"), page.locator(".jp-OutputArea img")
        probabilities, sentence = widget.locator(".excode-classes"), widget.get_by_label("Sentence")
        expect(widget).to_be_visible()
        expect(preview).to_be_hidden()
        expect(probabilities).to_contain_text("90.0%")

        sentence.fill("crash")
        sentence.press("Enter")
        expect(widget.get_by_role("alert")).to_have_text("RuntimeError: <b>out of memory</b>")

        sentence.fill("<i>ye</i> mast नहीं 😂")
        sentence.press("Enter")
        expect(probabilities).to_contain_text("60.0%")
        widget.get_by_role("button", name="mast").first.click()
        expect(probabilities).to_contain_text("20.0% (was 60.0%)")
        widget.get_by_role("button", name="नहीं").last.press("Enter")
        expect(probabilities).to_contain_text("50.0% (was 60.0%)")
        expect(widget).to_contain_text("<i>ye</i> 😂")
        page.screenshot(path=tmp_path / "live.png")
        widget.get_by_role("button", name="Restore words").click()
        expect(probabilities).not_to_contain_text("was")

        page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        page.evaluate(f"{session}.restartKernel()")
        widget.get_by_role("button", name="Explain").click()
        expect(widget.get_by_role("status")).to_contain_text("run this cell again")

        page.evaluate(f"{session}.shutdown()")
        page.goto(address)
        # The notebook is trusted, so JupyterLab does try the widget, and its error is hidden.
        expect(page.get_by_text("model not found")).to_be_attached()
        expect(page.get_by_text("model not found")).to_be_hidden()
        expect(preview).to_be_visible()
        page.screenshot(path=tmp_path / "saved.png")
