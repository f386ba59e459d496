"""Real Chromium, with a record of everything that a page should never do."""

import os
import shutil
from contextlib import contextmanager

import pytest

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def program_named(*names):
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not on PATH")
    return program


@contextmanager
def chromium():
    program = program_named("chromium", "chromium-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *OFFLINE])


@contextmanager
def visit(browser, path, address="", **options):
    """Fails if the page logs anything, raises, opens a dialog or asks for more than itself."""
    page, complaints = browser.new_page(**options), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: complaints.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or complaints.append(request.url))
    page.goto(path.as_uri() + address)
    yield page
    page.close()
    assert complaints == []
