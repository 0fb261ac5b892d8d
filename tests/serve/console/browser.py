"""Chromium, and signing it in to a lab."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@contextmanager
def chromium(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


def link_for(lab, client):
    return lab.serving()["url"] + client.create_sign_in_link()["path"]


def visit(page, url):
    """Go to a page or follow a sign-in link, and wait until the console is live."""
    page.goto(url)
    expect(page.locator("#link")).to_have_text("Live")
    return page


def base_of(page):
    """The URL under which the page's browser is signed in."""
    return re.match(r".*?/at/\w+", page.url)[0]


def of_each(page, paths, expression):
    """A script's value on each of some pages, put in this one's place: a visit costs far more."""
    script = f"""async (path) => {{
        const text = await (await fetch(path)).text();
        const main = new DOMParser().parseFromString(text, "text/html").querySelector("main");
        document.querySelector("main").replaceWith(main);
        return {expression};
    }}"""
    return {path: page.evaluate(script, base_of(page) + path) for path in paths}


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def tick_all(page):
    for tick in page.locator(".loading [type=checkbox]").all():
        tick.check()
