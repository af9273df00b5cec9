"""A page in real Chromium. The listener knows a word by the tone that is played, not by the key."""

import json
import shutil
import time

import pandas as pd
import pytest

from dalt_eval.api import make_listening_test
from tests.support.browser import chromium

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

# Notes the pitch of each sound, and hurries the sounds and the pauses.
EARS = """
window.pitches = [];
const start = AudioBufferSourceNode.prototype.start, later = setTimeout;
AudioBufferSourceNode.prototype.start = function () {
  const x = this.buffer.getChannelData(0), rises = [];
  for (let i = 1; i < x.length; i++)
    if (x[i - 1] < 0.03 && x[i] >= 0.03) rises.push(i - (x[i] - 0.03) / (x[i] - x[i - 1]));
  pitches.push(Math.round(this.buffer.sampleRate * (rises.length - 3) / (rises.at(-2) - rises[1])));
  this.playbackRate.value = 10;
  start.call(this);
};
window.setTimeout = (action, ms, ...rest) => later(action, ms / 10, ...rest);
window.ready = (selector) => new Promise(function look(go, fail, tries = 3000) {
  const found = [...document.querySelectorAll(selector)].find(e => e.offsetParent && !e.disabled);
  if (!found) return tries ? later(look, 10, go, fail, tries - 1) : fail(`no ${selector}`);
  const box = found.getBoundingClientRect();
  go({x: box.x + box.width / 2, y: box.y + box.height / 2, text: found.textContent});
});
"""


class Listener:
    def __init__(self, tab, page, width, trials):
        self.tab, self.page, self.width, self.has_touch = tab, page, width, width < 600
        self.words = dict(enumerate(trials["target"], start=200))
        tab.send("Page.addScriptToEvaluateOnNewDocument", source=EARS)
        tab.send("Emulation.setTouchEmulationEnabled", enabled=self.has_touch)
        tab.open(page, width)

    def find(self, selector):
        return self.tab.evaluate(f"ready({selector!r})")

    def press(self, selector):
        place = {name: value for name, value in self.find(selector).items() if name != "text"}
        assert self.tab.evaluate("document.documentElement.scrollWidth") <= self.width
        if self.has_touch:
            self.tab.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[place])
            self.tab.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            return
        for kind in ("mousePressed", "mouseReleased"):
            self.tab.send(
                "Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place
            )

    def use(self, selector, key):
        if self.has_touch:
            self.press(selector)
            return
        for kind in ("keyDown", "keyUp"):
            self.tab.send("Input.dispatchKeyEvent", type=kind, key=key)

    def begin(self):
        for selector in ("#agree", "#sample", "#heard", ".begin"):
            self.press(selector)

    def answer(self, *, rightly=True):
        shown = [self.find(side)["text"] for side in ("#left", "#right")]
        asked = self.find("#prompt")["text"].partition("“")[2].rstrip("”.")
        side = shown.index(asked or self.words[self.tab.evaluate("pitches.at(-1)")])
        self.use(*[("#left", "ArrowLeft"), ("#right", "ArrowRight")][side == rightly])

    def reload(self):
        self.tab.open(self.page, self.width)


@pytest.fixture
def page(stores, tmp_path):
    make_listening_test(stores[:2], 2, tmp_path / "test", trials=4)
    return tmp_path / "test/pages/listener-002.html"


@pytest.mark.parametrize("width", [360, 1280], ids=["phone", "desktop"])
def test_a_page_goes_from_consent_to_a_score(dalt, page, trials, tmp_path, width):
    saved = tmp_path / "downloads/answers-002.json"
    with chromium() as tab:
        tab.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(saved.parent))
        listener = Listener(tab, page, width, trials)
        listener.begin()
        listener.answer(rightly=False)
        listener.find("#left")
        listener.use("#replay", " ")
        for _ in range(3):
            listener.answer()
        listener.press(".begin")
        for _ in range(8):
            listener.answer()
        listener.find("#left")
        listener.reload()
        assert listener.find("h1")["text"] == "Welcome back"
        listener.press(".begin")
        assert listener.find("#count")["text"].strip() == "9 / 19"
        for _ in range(11):
            listener.answer()
        listener.find("#save")
        listener.reload()
        listener.press("#save")
        deadline = time.monotonic() + 30
        while not saved.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert saved.read_text() == (tab.evaluate("document.getElementById('copy').textContent"))
        requests = {event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")}
        assert {url for url in requests if not url.startswith("data:")} == {page.as_uri()}
        assert tab.seen("Log.entryAdded") == []

    replays = [choice["replays"] for choice in json.loads(saved.read_text())["choices"]]
    assert [place for place, count in enumerate(replays) if count] == [1, 12]
    assert dalt("listening-test", "score", "test", saved, "--csv", "scores.csv").code == 0
    scores = pd.read_csv("scores.csv")[["system", "n_listeners", "score", "n_answers"]]
    assert scores.to_numpy().tolist() == [["clean-voice", 1, 1, 2], ["secret-codec", 1, 1, 2]]


def test_nothing_is_answered_unheard_and_a_browser_without_storage_says_so(page, trials):
    with chromium() as tab:
        refuse = "Object.defineProperty(window, 'localStorage', {get() { throw new Error() }})"
        tab.send("Page.addScriptToEvaluateOnNewDocument", source=refuse)
        listener = Listener(tab, page, 1280, trials)
        assert "do not reload" in listener.find("#problem")["text"]
        listener.begin()
        listener.answer(rightly=False)
        listener.find("#left")
        tab.evaluate("context.suspend(); context.resume = () => {}")
        listener.answer()
        listener.find("#replay")
        for key in ("ArrowLeft", "ArrowRight"):
            listener.use("", key)
        assert tab.evaluate("state.choices.length") == 2
