import pytest

from tests.serve.console.browser import base_of, chromium, link_for, visit
from tests.serve.console.plain import Plain
from tests.support.labs import require


@pytest.fixture(scope="module")
def profile():
    """One for all of a module's tests, since opening one takes Chromium a second or two.

    It cannot outlast the module: while Playwright runs, no other event loop can in this thread.
    """
    with chromium(require("chromium", "the console's test")) as browser:
        profile = browser.new_context()
        profile.signed_in = None
        yield profile


@pytest.fixture
def new_page(profile):
    """Opens a tab on a live page, as the operator by default. A script's error fails the test."""
    errors = []

    def make(lab, client=None, path="/"):
        page, client = profile.new_page(), client or lab.operator
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda m: "Security Policy" in m.text and errors.append(m.text))
        if profile.signed_in is not client:
            visit(page, link_for(lab, client))
            profile.signed_in, profile.base = client, base_of(page)
        if page.url != (url := profile.base + path):
            visit(page, url)
        return page

    yield make
    for page in profile.pages:
        page.close()
    assert errors == []


@pytest.fixture(scope="module")
def web(lab):
    """The console of the module's lab, without a browser, signed in as its operator."""
    with Plain(lab) as web:
        web.sign_in_as(lab.operator)
        yield web
