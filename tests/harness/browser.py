"""Pages in Chromium. With SCREENSHOTS set to a folder, pictures are left there."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a file, or a watcher's page. It may fetch nothing, and raise no error."""
    troubles = []

    def visit(watch, fragment="", **options):
        file = watch if isinstance(watch, Path) else tmp_path / "page.html"
        if file is not watch:
            watch.read("export", "-o", file)
        page = browser.new_page(viewport={"width": 1200, "height": 900}, **options)
        page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.goto(file.as_uri() + fragment)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert not troubles


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
