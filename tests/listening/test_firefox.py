"""A listener's page in Firefox: resuming after a restart of the browser, saving and copying."""

from dalt_eval.api import make_listening_test, score_listening_test
from dalt_eval.listening.formats import read_key
from tests.support.firefox import NEEDS_FIREFOX, firefox

pytestmark = NEEDS_FIREFOX

ENABLED = ":not(:disabled, [aria-disabled=true])"
SHORTEN_PAUSES = """const later = window.setTimeout;
window.setTimeout = (action, ms, ...rest) => later(action, ms / 10, ...rest)"""


def test_a_page_resumes_saves_and_copies_in_firefox(stores, tmp_path):
    from marionette_driver import Wait
    from marionette_driver.keys import Keys

    test = make_listening_test(stores[:2], 1, tmp_path / "test", trials=4)
    address = (tmp_path / "test/pages/listener-001.html").as_uri() + "?PROLIFIC_PID=5f3a"
    slots = read_key(test.key).pages[0].answered_slots
    saved = tmp_path / "downloads/answers-001.json"
    saved.parent.mkdir()

    with firefox(saved.parent) as browser:

        def find(selector):
            return browser.find_element(
                "css selector", f"section:not([hidden]) {selector}{ENABLED}"
            )

        def open_page():
            browser.navigate(address)
            browser.execute_script(SHORTEN_PAUSES, sandbox=None)

        def answer(some_slots):
            for slot in some_slots:
                find("#left" if slot.is_target_left else "#right").click()

        open_page()
        for selector in ("#agree", "#sample", "#heard", ".begin"):
            find(selector).click()
        answer(slots[:4])
        find(".begin").click()
        answer(slots[4:9])
        find("#left").send_keys(" ")  # replays the word, and must not press the focused button
        browser.restart(in_app=True)
        browser.timeout.implicit = 30
        open_page()
        assert "5 of 19 words answered" in find(".panel").text
        find(".resume").click()
        answer(slots[9:])
        find("#save")
        open_page()
        find(".resume").click()
        find("#save").click()
        Wait(browser, timeout=30).until(lambda _: saved.exists() and saved.stat().st_size)
        find("#copy").click()
        assert find("#copied:not(:empty)").text.startswith("Copied")
        browser.navigate("data:text/html,<textarea></textarea>")
        field = browser.find_element("css selector", "textarea")
        field.send_keys(Keys.CONTROL, "v")
        (saved.parent / "pasted.txt").write_text(field.get_property("value"))

    found = score_listening_test(tmp_path / "test", saved.parent)
    assert found.listeners["verdict"].tolist() == ["counted", f"repeats {saved}"]
    assert found.listeners["participant"].tolist() == ["5f3a", "5f3a"]
    assert found.table["score"].tolist() == [1, 1]
