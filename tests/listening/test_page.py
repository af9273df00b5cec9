"""A page in real Chromium. The listener knows a word by the tone that is played, not by the key."""

import json

import pandas as pd
import pytest

from dalt_eval.api import make_listening_test, score_listening_test
from dalt_eval.listening.formats import read_key
from tests.support.browser import NEEDS_CHROMIUM, Traffic, new_tab

pytestmark = NEEDS_CHROMIUM

N_TRIALS = 4 + 19  # the practice, and then 4 scored trials among 15 checks
# A script that notes the pitch of each sound, and hurries the sounds and the pauses.
EARS = """
window.pitches = [];
const start = AudioBufferSourceNode.prototype.start, later = setTimeout;
AudioBufferSourceNode.prototype.start = function () {
  const x = this.buffer.getChannelData(0), rises = [];
  for (let i = 1; i < x.length; i++)
    if (x[i - 1] < 0.03 && x[i] >= 0.03) rises.push(i - (x[i] - 0.03) / (x[i] - x[i - 1]));
  pitches.push(Math.round(this.buffer.sampleRate * (rises.length - 3) / (rises.at(-2) - rises[1])));
  this.playbackRate.value = window.speed ?? 10;
  start.call(this);
};
window.setTimeout = (action, ms, ...rest) => later(action, ms / 10, ...rest);
"""


IS_IN_VIEW = """element => {
  const box = element.getBoundingClientRect();
  return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth;
}"""


class Listener:
    """Takes a page by touch, or else by mouse and keys."""

    def __init__(self, tab, page, trials, *, has_touch=False, query=""):
        self.tab, self.has_touch = tab, has_touch
        self.words = dict(enumerate(trials["target"], start=200))
        self.slots = read_key(page.parents[1] / "key.json").pages[1].answered_slots
        tab.add_init_script(EARS)
        tab.goto(page.as_uri() + query)
        self.read("h1")

    def element(self, selector):
        self.tab.locator("section:visible").wait_for()  # the page starts just after it has loaded
        return self.tab.locator(f"{selector}:visible:not(:disabled, [aria-disabled=true])")

    def read(self, selector):
        return self.element(selector).inner_text()

    def press(self, selector):
        if self.has_touch:
            self.element(selector).tap()
        else:
            self.element(selector).click()
        assert self.tab.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def use(self, selector, key):
        if self.has_touch:
            self.press(selector)
        else:
            self.tab.keyboard.press(key)

    def begin(self):
        for selector in ("#agree", "#sample", "#heard", ".begin"):
            self.press(selector)

    def answer(self, *, rightly=True):
        left = self.read("#left")
        asked = self.read("#prompt").partition("“")[2].rstrip("”.")
        word = asked or self.words[self.tab.evaluate("pitches.at(-1)")]
        if (word == left) == rightly:
            self.use("#left", "ArrowLeft")
        else:
            self.use("#right", "ArrowRight")

    def resume_after(self, n_answers):
        """Go on from right answers, stored in the browser as a page of 0.2.0 would leave them."""
        choices = [{"word": slot.target, "replays": 0, "seconds": 2} for slot in self.slots]
        stored = json.dumps({"choices": choices[:n_answers], "plays": 0, "finished": None})
        self.tab.evaluate("stored => localStorage[`dalt-listening-1-${page}`] = stored", stored)
        self.tab.reload()
        self.press(".resume")

    def finish(self):
        self.resume_after(N_TRIALS - 1)
        self.answer()
        self.read("#save")

    def tab_to(self, element_id):
        for _ in range(5):
            self.tab.keyboard.press("Tab")
            if self.tab.evaluate("document.activeElement.id") == element_id:
                return
        raise AssertionError(f"The Tab key does not reach {element_id}")

    def paste(self):
        """What the clipboard holds, pasted into another page."""
        with self.tab.context.new_page() as mail:
            mail.set_content("<textarea></textarea>")
            mail.press("textarea", "ControlOrMeta+v")
            return mail.input_value("textarea")


@pytest.fixture(scope="module")
def page(stores, tmp_path_factory):
    folder = tmp_path_factory.mktemp("test")
    link = "https://example.org/done?cc=C1A2&answers={answers}"
    make_listening_test(
        stores[:2], 2, folder, trials=4, completion_url=link, completion_code="C1A2"
    )
    return folder / "pages/listener-002.html"


@pytest.mark.parametrize("width", [360, 1280], ids=["phone", "desktop"])
def test_a_page_goes_from_consent_to_a_score(dalt, page, trials, tmp_path, width):
    saved = tmp_path / "downloads/answers-002.json"
    with new_tab(width, has_touch=width < 600) as tab:
        traffic = Traffic.of(tab)
        listener = Listener(tab, page, trials, has_touch=width < 600)
        listener.begin()
        listener.answer(rightly=False)
        listener.read("#left")
        listener.use("#replay", " ")
        for _ in range(3):
            listener.answer()
        assert "Your choice is final" in listener.read("#ready")
        listener.press(".begin")
        for _ in range(8):
            listener.answer()
        listener.read("#left")
        tab.reload()
        assert listener.read("h1") == "Welcome back"
        listener.press(".resume")
        assert listener.read("#count").strip() == "9 / 19"
        for _ in range(11):
            listener.answer()
        listener.read("#save")
        tab.reload()
        listener.press(".resume")
        with tab.expect_download() as download:
            listener.press("#save")
        assert download.value.suggested_filename == saved.name
        download.value.save_as(saved)
        saved.with_name("code.txt").write_text(tab.input_value("#code"))
        assert traffic == Traffic({page.as_uri()}, [])

    replays = [choice["replays"] for choice in json.loads(saved.read_text())["choices"]]
    assert [place for place, count in enumerate(replays) if count] == [1, 12]
    outcome = dalt("listening-test", "score", page.parents[1], saved.parent, "--csv", "scores.csv")
    assert outcome.code == 0 and f"repeats {saved}" in outcome.out
    scores = pd.read_csv("scores.csv")[["system", "n_listeners", "score", "n_answers"]]
    assert scores.to_numpy().tolist() == [["clean-voice", 1, 1, 2], ["secret-codec", 1, 1, 2]]


def test_nothing_is_answered_unheard_and_a_browser_without_storage_says_so(page, trials):
    with new_tab() as tab:
        refuse = "Object.defineProperty(window, 'localStorage', {get() { throw new Error() }})"
        tab.add_init_script(refuse)
        listener = Listener(tab, page, trials)
        assert "do not reload" in listener.read("#problem")
        listener.begin()
        listener.answer(rightly=False)
        listener.read("#left")
        tab.evaluate("audioContext.resume = () => {}; audioContext.suspend()")
        listener.answer()
        listener.read("#replay")
        tab.wait_for_function("() => performance.now() - trialStart > DOUBLE_TAP_MS")
        for key in ("ArrowLeft", "ArrowRight"):
            tab.keyboard.press(key)
        assert tab.evaluate("session.choices.length") == 2
        assert listener.read("#prompt") == "Listen to the word first, then choose."


def test_an_answer_is_taken_while_the_silence_after_the_word_still_plays(page, trials):
    with new_tab() as tab:
        listener = Listener(tab, page, trials)
        tab.add_init_script("window.speed = 0.001")  # no recording will reach its end
        listener.resume_after(5)
        listener.answer()
        assert listener.read("#count").strip() == "3 / 19"


@pytest.mark.parametrize("way", ["button", "button without https", "ctrl+c"])
def test_without_downloads_a_keyboard_copies_just_the_answers(page, trials, tmp_path, way):
    with new_tab(accept_downloads=False) as tab:
        if way == "button without https":
            tab.add_init_script("delete Navigator.prototype.clipboard")
        listener = Listener(tab, page, trials)
        listener.finish()
        listener.tab_to("code" if way == "ctrl+c" else "copy")
        tab.keyboard.press("ControlOrMeta+c" if way == "ctrl+c" else "Enter")
        assert listener.read("#copied:not(:empty)").startswith("Copied")
        code = listener.paste()
        assert code == tab.input_value("#code") and len(code) < 60 and len(code.split()) == 1
    (tmp_path / "mail.txt").write_text(f"Here:\xa0{code}\nRegards, Ann", encoding="utf-8")
    assert score_listening_test(page.parents[1], tmp_path).table["score"].tolist() == [1, 1]


def test_a_double_tap_on_the_last_word_cannot_erase_or_leave(page, trials):
    with new_tab(360, 640, has_touch=True) as tab:
        listener = Listener(tab, page, trials, has_touch=True)
        listener.resume_after(N_TRIALS - 1)
        listener.element("#left").dblclick()
        listener.read("#save")
        assert tab.evaluate("session.choices.length") == N_TRIALS
        for selector in ("#erase", "#completion-link", "#completion-code"):
            assert tab.is_hidden(selector)
        listener.press("#save")
        tab.once("dialog", lambda dialog: dialog.dismiss())
        listener.press("#erase")
        assert tab.evaluate("localStorage.length") == 1
        tab.once("dialog", lambda dialog: dialog.accept())
        tab.tap("#erase")
        listener.read("#agree")
        assert tab.evaluate("localStorage.length") == 0


def test_a_second_person_neither_continues_nor_erases_the_first_ones_answers(page, trials):
    with new_tab() as tab:
        listener = Listener(tab, page, trials)
        assert listener.read("#owner").strip() == "This page is for listener 2."
        listener.resume_after(10)
        tab.reload()
        assert "listener 2" in listener.read("#owner") and "6 of 19" in listener.read(".panel")
        listener.press("#anew")
        listener.begin()
        assert listener.read("#count") == "Practice 1 / 4"
        listener.answer()
        tab.reload()
        first, second = listener.element(".panel").all_inner_texts()
        assert "6 of 19" in first and "0 of 19" in second and "in this browser on" in second
        listener.element(".resume").first.click()
        assert listener.read("#count").strip() == "7 / 19"


def test_a_tab_that_is_behind_does_not_write_over_the_answers_of_another(page, trials):
    with new_tab() as tab:
        listener = Listener(tab, page, trials)
        listener.resume_after(5)
        other = Listener(tab.context.new_page(), page, trials)
        other.press(".resume")
        listener.read(".resume")
        other.answer()
        listener.press(".resume")
        assert listener.read("#count").strip() == "3 / 19"


def test_a_crowd_worker_keeps_the_id_and_gets_the_completion_code(page, trials, tmp_path):
    with new_tab() as tab:
        listener = Listener(tab, page, trials, query="?STUDY_ID=1&PROLIFIC_PID=<b>Zoë")
        assert "Participant: <b>Zoë" in listener.read("#owner")
        listener.finish()
        listener.press("#copy")
        assert listener.read("#completion-code") == "C1A2"
        link = tab.get_attribute("#completion-link", "href")
        assert link == f"https://example.org/done?cc=C1A2&answers={tab.input_value('#code')}"
        tab.goto(page.as_uri() + "?workerId=A2")
        assert "Participant: A2" in listener.read("#owner") and listener.read("#agree")
        tab.goto(page.as_uri() + "?PROLIFIC_PID={{%PROLIFIC_PID%}}")
        assert "Participant" not in listener.read("#owner")
    (tmp_path / "server.log").write_text(f"GET {link} HTTP/1.1")
    found = score_listening_test(page.parents[1], tmp_path)
    assert found.listeners[["participant", "verdict"]].to_numpy().tolist() == [
        ["<b>Zoë", "counted"]
    ]


@pytest.mark.parametrize("size", [(320, 480), (568, 260), (844, 340), (1280, 720)], ids=str)
def test_the_focus_and_the_buttons_stay_in_view_and_in_place(page, trials, size):
    with new_tab(*size) as tab:
        listener = Listener(tab, page, trials)
        listener.resume_after(4)
        assert tab.evaluate("document.activeElement.id") == "prompt"
        listener.tab_to("right")
        place, prompts = tab.locator("#words").bounding_box(), set()
        for _ in range(5):
            listener.read("#right")
            prompts.add(listener.read("#prompt")[:9])
            assert tab.evaluate("document.activeElement.id") == "right"
            assert tab.locator("#words").bounding_box() == place and place["height"] >= 44
            for selector in ("#owner", "#prompt", "#words", "#replay"):
                assert tab.locator(selector).evaluate(IS_IN_VIEW), selector
            tab.keyboard.press("Enter")
        assert prompts == {"Which wor", "Attention"}


def test_the_page_reads_its_storage_only_once_it_has_loaded(page, trials):
    """Chromium may show a file's storage as empty if it is read sooner."""
    with new_tab() as tab:
        tab.add_init_script("""
            window.statesAtRead = [];
            const storage = Object.getOwnPropertyDescriptor(window, "localStorage");
            Object.defineProperty(window, "localStorage", {
              get() { statesAtRead.push(document.readyState); return storage.get.call(window); },
            });""")
        Listener(tab, page, trials)
        assert set(tab.evaluate("statesAtRead")) == {"complete"}
