import pytest

from tests.serve.console.browser import chromium, link_for, sign_in
from tests.support.labs import require


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, no other event loop can in this thread."""
    with chromium(require("chromium", "the console's test")) as browser:
        yield browser


@pytest.fixture
def new_page(browser):
    """Makes pages, each in a browser profile of its own. A script's error fails the test."""
    contexts, errors = [], []

    def make(lab=None, client=None, path=None, **options):
        contexts.append(browser.new_context(**options))
        contexts[-1].on("weberror", lambda error: errors.append(error.error))
        contexts[-1].on("console", lambda m: "Security Policy" in m.text and errors.append(m.text))
        page = contexts[-1].new_page()
        if lab:
            sign_in(page, link_for(lab, client or lab.operator))
        if path:
            page.goto(lab.serving()["url"] + path)
        return page

    yield make
    for context in contexts:
        context.close()
    assert errors == []
