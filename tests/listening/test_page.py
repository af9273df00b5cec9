"""A page in real Chromium. The listener knows a word by the tone that is played, not by the key."""

import json

import pandas as pd
import pytest

from dalt_eval.api import make_listening_test
from tests.support.browser import NEEDS_CHROMIUM, Traffic, new_tab

pytestmark = NEEDS_CHROMIUM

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
"""


class Listener:
    def __init__(self, tab, page, has_touch, trials):
        self.tab, self.has_touch = tab, has_touch
        self.words = dict(enumerate(trials["target"], start=200))
        tab.add_init_script(EARS)
        tab.goto(page.as_uri())

    def find(self, selector):
        return self.tab.locator(f"{selector}:visible:not(:disabled)").inner_text()

    def press(self, selector):
        button = self.tab.locator(f"{selector}:visible")
        button.tap() if self.has_touch else button.click()
        assert self.tab.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def use(self, selector, key):
        self.press(selector) if self.has_touch else self.tab.keyboard.press(key)

    def begin(self):
        for selector in ("#agree", "#sample", "#heard", ".begin"):
            self.press(selector)

    def answer(self, *, rightly=True):
        shown = [self.find(side) for side in ("#left", "#right")]
        asked = self.find("#prompt").partition("“")[2].rstrip("”.")
        side = shown.index(asked or self.words[self.tab.evaluate("pitches.at(-1)")])
        self.use(*[("#left", "ArrowLeft"), ("#right", "ArrowRight")][side == rightly])


@pytest.fixture
def page(stores, tmp_path):
    make_listening_test(stores[:2], 2, tmp_path / "test", trials=4)
    return tmp_path / "test/pages/listener-002.html"


@pytest.mark.parametrize("width", [360, 1280], ids=["phone", "desktop"])
def test_a_page_goes_from_consent_to_a_score(dalt, page, trials, tmp_path, width):
    saved = tmp_path / "downloads/answers-002.json"
    with new_tab(width, has_touch=width < 600) as tab:
        traffic = Traffic.of(tab)
        listener = Listener(tab, page, width < 600, trials)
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
        tab.reload()
        assert listener.find("h1") == "Welcome back"
        listener.press(".begin")
        assert listener.find("#count").strip() == "9 / 19"
        for _ in range(11):
            listener.answer()
        listener.find("#save")
        tab.reload()
        with tab.expect_download() as download:
            listener.press("#save")
        download.value.save_as(saved)
        assert saved.read_text() == tab.text_content("#copy")
        assert traffic == Traffic({page.as_uri()}, [])

    replays = [choice["replays"] for choice in json.loads(saved.read_text())["choices"]]
    assert [place for place, count in enumerate(replays) if count] == [1, 12]
    assert dalt("listening-test", "score", "test", saved, "--csv", "scores.csv").code == 0
    scores = pd.read_csv("scores.csv")[["system", "n_listeners", "score", "n_answers"]]
    assert scores.to_numpy().tolist() == [["clean-voice", 1, 1, 2], ["secret-codec", 1, 1, 2]]


def test_nothing_is_answered_unheard_and_a_browser_without_storage_says_so(page, trials):
    with new_tab() as tab:
        refuse = "Object.defineProperty(window, 'localStorage', {get() { throw new Error() }})"
        tab.add_init_script(refuse)
        listener = Listener(tab, page, False, trials)
        assert "do not reload" in listener.find("#problem")
        listener.begin()
        listener.answer(rightly=False)
        listener.find("#left")
        tab.evaluate("context.suspend(); context.resume = () => {}; null")
        listener.answer()
        listener.find("#replay")
        for key in ("ArrowLeft", "ArrowRight"):
            listener.use("", key)
        assert tab.evaluate("state.choices.length") == 2
