"""An answer goes to the question that the person meant, and what they typed stays where they typed it."""

from playwright.async_api import expect

from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, table, using
from tests.support.server import ok
from tests.web.test_inbox import answers, asking
from tests.web.visitor import button, in_the_browsers_loop

pytestmark = in_the_browsers_loop


async def test_a_shared_card_follows_its_runs_and_takes_one_answer(serve, log_in):
    def manager(request):
        asked = {"question": "Which **year**?", "options": ["`2025`", "2*3*4"]}
        year = "Last year." if "Second" in prompt(request) else "This year."
        return DISPATCH if "The user said" in prompt(request) else ASK | asked | {"assumption": year}

    seat = using(call("request_clarification", question="Which city?", options=["Oslo"]))
    two_seats = equipped("request_clarification", seats=["di", "ed"], name="seats")
    ada = await log_in(await serve(Panel(manager=manager, di=seat, ed=seat), table(["ann"]), two_seats))
    await ada.api.run("First")
    await ada.api.run("Third", table="seats")
    page = await ada.open()
    year, city = page.locator(".ask", has_text="year?"), page.locator(".ask", has_text="city?")
    await expect(year.locator("h2 strong")).to_have_text("year")
    await expect(year.locator(".option bdi")).to_have_text(["2025", "2*3*4"])
    await expect(city.locator(".asking-runs")).to_have_text("Third · 2 seats ask this")
    await ada.api.run("Second")
    await expect(year.locator(".assumption")).to_contain_text("each has its own: This year. · Last year.")
    await expect(page.locator("#recent .gist").first).to_have_text("Which year?")

    sent = []
    page.on("request", lambda request: request.url.endswith("/answer") and sent.append(request.url))
    # The second press comes in the very moment that the next card has the focus.
    await city.evaluate("""card => card.addEventListener("focus", () => setTimeout(() => {
        card.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
        card.dataset.pressed = card.querySelector("form").hasAttribute("aria-busy");
    }))""")
    await year.press("1")
    await expect(page.get_by_text("Answered for 2 runs")).to_be_visible()
    await expect(city).to_have_attribute("data-pressed", "false")
    await expect(page.locator(".receipt .hint")).to_have_text("Which year?")
    assert (sent, await answers(ada.api)) == ([f"{ada.url}/v1/pauses/answer"], ["`2025`"] * 2)


async def test_a_card_that_closes_moves_nothing_under_the_pointer_and_a_stale_approval_is_told(serve, log_in):
    seat = using(call("write_file", path="a.txt", content="new\n"))
    server = await serve(Panel(ann=seat), equipped("write_file", write_policy="confirm_all"))
    ada = await log_in(server, viewport={"width": 1200, "height": 1400})
    first, _, _ = [await ada.api.run(task) for task in "abc"]
    page = await ada.open()
    approve = await button(page, "Approve").nth(1).element_handle()
    await approve.hover()
    place = await approve.bounding_box()
    ok(await ada.api.do(f"runs/{first['id']}/cancel"))
    await expect(page.locator(".receipt")).to_contain_text("Its run was stopped")
    assert await approve.bounding_box() == place

    # The first write changes the file, so the second is not made.
    await approve.click()
    await expect(page.locator("#recent .badge")).to_have_text(["Waiting", "Answered", "Cancelled"])
    await button(page, "Approve").click()
    await expect(page.locator("#recent li").first).to_contain_text("1 warning")


async def test_typed_text_stays_in_its_own_place_through_other_logins_and_a_closing(serve, log_in):
    server = await serve(asking())
    ada = await log_in(server)
    ada.expect_failed_requests("401")
    first, second = await ada.api.run("Task a: Which year?"), await ada.api.run("Task b: Which year?")
    page = await ada.open(f"runs/{first['id']}")
    await page.get_by_label("Your answer").fill("Only for a")
    await page.goto(ada.url)
    await expect(page.get_by_label("Your answer")).to_be_empty()
    await page.get_by_label("Your answer").fill("For all")

    other = await ada.open("new")
    await button(other, "Log out").click()
    await other.wait_for_url("**/login")
    await other.close()
    await ada.log_in(await server.key("bo"))
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await expect(page.locator("#connection")).to_contain_text("now logged in as bo")
    await expect(page.locator(".receipt")).to_have_count(0)

    await page.goto(f"{ada.url}/login")
    for run in (first, second):
        ok(await ada.api.do(f"runs/{run['id']}/cancel"))
    await ada.log_in(await server.key("ada"))
    await page.goto(ada.url)
    await expect(page.locator(".receipt")).to_contain_text("You had typed: For all")
    await button(page, "Dismiss").click()
    assert await page.evaluate("JSON.stringify([localStorage, sessionStorage]).includes('For all')") is False
