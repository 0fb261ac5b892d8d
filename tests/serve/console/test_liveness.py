"""A page knows whether it is live, and the e-stop gets through."""

from playwright.sync_api import expect

from tests.serve.console.browser import link_for, press, sign_in
from tests.support.labs import MOCK_PUMP, dose


def test_a_page_says_when_it_has_lost_the_server_and_comes_back_after_a_restart(new_lab, new_page):
    lab = new_lab(MOCK_PUMP)
    page = new_page(lab, lab.client(token=lab.serving()["cli_token"]))
    lost, server = page.get_by_text("No connection to the lab."), lab.server()
    server.suspend()
    expect(lost).to_be_visible()
    expect(page.locator("#link")).to_have_text("Not live")
    press(page, "E-STOP")
    expect(page.locator("#stopped")).to_contain_text("has not answered. Use the physical stop.")
    server.resume()
    expect(page.locator("#stopped")).to_contain_text("every device confirmed")
    expect(lost).to_be_hidden()

    lab.kill_server()
    expect(lost).to_be_visible()
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    press(page, "E-STOP")
    expect(page.locator("#stopped")).to_contain_text("may not have reached the lab")
    lab.serving()
    expect(lost).to_be_hidden()
    press(page, "Reset")
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()


def test_the_stop_gets_through_with_as_many_tabs_as_a_browser_has_connections(new_lab, new_page):
    lab = new_lab(MOCK_PUMP)
    first = new_page(lab)
    others = [sign_in(first.context.new_page(), lab.serving()["url"]) for _ in range(6)]
    others.pop().close()  # It has the stream, which another must take up.
    run_id = lab.agent.submit_execution(dose(), 25)["run_id"]
    for tab in (first, *others):
        expect(tab.locator(f"#run-{run_id}")).to_be_visible()
    press(first, "E-STOP")
    expect(first.locator("#stopped")).to_contain_text("confirmed pump")

    lab.operator.create_token("otto", "operator")
    link = link_for(lab, lab.operator)
    lab.operator.revoke_token("olga")
    expect(first.get_by_label("Token")).to_be_visible()
    first.goto(link)
    expect(first.get_by_role("alert")).to_contain_text("not valid")
