"""The HTML report in Firefox, which Playwright drives only in its own patched build."""

import base64
import os
import shutil
from pathlib import Path

import pypdfium2
import pytest
from marionette_driver import By, Wait, keys
from marionette_driver.marionette import Marionette

from tests.report_samples import PASTED_PASSAGES, PROMPT, assert_printout_is_complete, run_class


@pytest.fixture
def firefox(tmp_path):
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install firefox-esr")
    driver = Marionette(bin=executable, headless=True, port=0, gecko_log=str(tmp_path / "log"))
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


def print_to_pdf(driver):
    # The client has no method for this WebDriver command.
    return base64.b64decode(driver._send_message("WebDriver:Print", {}, key="value"))


def test_report_navigates_searches_and_prints_in_firefox(cli, firefox):
    def get_texts(selector):
        elements = firefox.find_elements(By.CSS_SELECTOR, selector)
        return [element.get_property("textContent") for element in elements]

    def get_view():
        search_box = firefox.find_element(By.ID, "search")
        return search_box.get_property("value"), get_texts(".row"), get_texts("#detail h2")

    run_class(cli)
    assert cli("report", "out", "in.jsonl").status == 0
    firefox.navigate(Path("report.html").resolve().as_uri())
    assert get_texts("article .shared") == PASTED_PASSAGES
    assert get_texts("article .ignored") == [PROMPT]
    assert_printout_is_complete(print_to_pdf(firefox))

    first_view = get_view()
    firefox.find_element(By.LINK_TEXT, "Side by side").send_keys(keys.Keys.ENTER)
    firefox.find_element(By.ID, "search").send_keys("atlas210")
    Wait(firefox, timeout=30).until(lambda _: get_texts(".text .hit") == ["atlas210"] * 2)
    filtered_view = get_view()
    assert (len(filtered_view[1]), filtered_view[2]) == (2, ["atlas", "ann-1"])
    first_page = pypdfium2.PdfDocument(print_to_pdf(firefox))[0]
    assert "atlas0" in first_page.get_textpage().get_text_range()
    firefox.refresh()
    assert get_view() == filtered_view
    firefox.go_back()
    Wait(firefox, timeout=30).until(lambda _: get_view() == first_view)
