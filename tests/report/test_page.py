"""The report, in headless Chromium."""

import shutil

import numpy as np
import pytest
from mistaken import CAT, DOG, FILE, evaluation

import hingebox as hb

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome", "chromium-browser"])), None)
    if not program:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    page, faults, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request.url),
    )

    def open_report(result):
        result.save_report(path, CAT)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not faults


def slide(page, scale, value):
    page.select_option("#scale", scale)
    page.fill(
        "#slider",
        str(page.evaluate("([scale, value]) => scales[scale].stops.indexOf(value)", [scale, value])),
    )


def test_the_slider_gives_what_evaluation_would(opened):
    page = opened(evaluation())

    def assert_shows(result):
        cat = result.classes[CAT]
        assert page.locator("output b").all_inner_texts() == [
            f"{result.precision:.3f}",
            f"{result.recall:.3f}",
        ]
        assert page.locator("[data-row='0'] .live").all_inner_texts()[1:4] == [
            f"{cat.precision:.3f}",
            f"{cat.recall:.3f}",
            str(cat.false_positives),
        ]
        assert float(page.get_attribute("#curves circle", "cx")) == pytest.approx(100 * cat.recall)

    for threshold in (-0.501, 0.8):
        slide(page, "score", threshold)
        assert page.inner_text("#flag") == f"--threshold {threshold}"
        assert_shows(evaluation(threshold=threshold))
    slide(page, "confidence", 0.8)
    assert page.inner_text("#flag") == "--min-confidence 0.8"
    assert_shows(evaluation(min_confidence=0.8))
    page.click("#reset")
    assert_shows(evaluation())


def test_galleries_confusions_and_names(opened):
    page = opened(evaluation())
    assert page.locator(".gallery .total").all_inner_texts() == ["1"] * 9
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [160] * 9
    assert page.locator("#confusions td").all_inner_texts() == ["2", "", "3", "1", "", "1", "4", "", ""]
    assert "Labels are likely missing" in page.inner_text(".notice")
    assert page.locator("#classes bdi").all_inner_texts() == [CAT, DOG] and page.title() == CAT
    assert page.inner_text("#false-duplicate small") == FILE and not page.evaluate("window.ran")
    page.select_option("#class", "1")
    assert page.locator("figure:visible").count() == 1
    assert f"{DOG} taken for {CAT}" in page.inner_text("#missed-wrong-class figure")


@pytest.mark.parametrize("found", [hb.Boxes(), hb.Boxes([50, 50, 90, 90]), hb.Boxes([0, 1, 2, 3], score=7)])
def test_no_detections_no_scores_and_boxes_off_the_image(opened, found):
    truth = hb.Boxes([[0, 0, 1, 1]] * 20 + [[500, 500, 600, 600]])
    page = opened(hb.evaluate([found], hb.Dataset([np.zeros((3, 2), np.uint8)], [truth])))
    assert page.inner_text("#recall") == "0.000"
    assert page.locator("#missed-not-found figure:visible").count() == 12
    page.click("#missed-not-found .more")
    assert page.locator("#missed-not-found figure:visible").count() == 21
