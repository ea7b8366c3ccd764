import pytest
from playwright.sync_api import sync_playwright
from starlette.testclient import TestClient

from collector.web.app import create_app
from tests.programs import program

# Chromium would otherwise look up its makers' hosts.
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture
def client(bench):
    return TestClient(create_app(bench.runtime), "http://localhost")


# Playwright keeps an event loop running in this thread, which other modules' tests must not find.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a breach of the content security policy, or a dialog."""
    trouble = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and trouble.append(line.text))
        yield page
    assert not trouble
