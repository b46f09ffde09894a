"""The report's page in a real browser."""

import shutil

import pytest
from support.backends import require_module, skip_unless
from support.reports import CPU_RUN, render, result, save, whole_gpu_run

pytestmark = pytest.mark.slow

OVERFLOWING = """() => [...document.querySelectorAll("html, body, body *")].filter(element =>
    element.getBoundingClientRect().right > window.innerWidth + 1 ||
    (element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1)
).map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    require_module("playwright")
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    skip_unless(program, "chromium", "chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("run", ["cpu", "gpu", "long names"])
def test_page_loads_offline_without_errors_and_fits_every_width(browser, tmp_path, run):
    long = "<script>console.error(1)</script>" + "x" * 300
    saved = whole_gpu_run(tmp_path) if run == "gpu" else CPU_RUN
    if run == "long names":
        saved = save(tmp_path, result(long, long, **{long: 1e-3}), machine={"cpu": long})
    render(saved, tmp_path, "html")
    address = (tmp_path / "html").rename(tmp_path / "report.html").as_uri()
    page, problems, requests = browser.new_page(offline=True), [], []
    page.on("console", problems.append)
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert problems == []
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 2
    assert all(widths)
    for width in (320, 390, 820, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate(OVERFLOWING) == []
    if run != "long names":
        summary = page.locator("table.summary").bounding_box()
        assert summary["y"] + summary["height"] < 720
