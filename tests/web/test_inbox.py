import asyncio
import re

from playwright.async_api import expect

from roundtable import tool
from roundtable.testing import Reply
from roundtable.tools.protocol import InputNeededError, InputRequest, Invocation
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, says, table, using
from tests.support.server import ok
from tests.web.visitor import HOSTILE, PHONE, button, check_page, downloaded, in_the_browsers_loop, set_hidden

pytestmark = in_the_browsers_loop


def asking():
    """A manager that asks each task back as a question, once."""
    asked = set()

    def manager(request):
        task = re.search(r"Task \w+: (.*\?)", prompt(request))
        if task[0] in asked:
            return DISPATCH
        asked.add(task[0])
        return ASK | {"question": task[1]}

    return Panel(manager=manager)


async def answers(api):
    pauses = (await api.read("pauses", status="answered"))["items"]
    return [pause["answer"] or pause["action"] for pause in pauses]


async def test_questions_arrive_live_by_urgency_and_are_answered_by_keyboard(serve, log_in):
    tables = table(name="calm"), table(name="urgent", pause_timeout_seconds=1800)
    ada = await log_in(await serve(asking(), *tables))
    page = await ada.open()
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    for task in ("Task a: Which city?", "Task b: Which year?", "Task c: which year ?"):
        await ada.api.run(task)
    await ada.api.run("Task d: Which size?", table="urgent")
    await expect(page.locator(".ask h2")).to_have_text(["Which size?", "Which year?", "Which city?"])
    await expect(page).to_have_title("(3) Inbox · Roundtable")
    await expect(page.locator(".ask").first).to_contain_text(re.compile(r"Closes in \d+ minutes"))
    await expect(page.locator(".ask").nth(1)).to_contain_text("2 runs ask this")
    await check_page(page)

    for key in "jj2":
        await page.keyboard.press(key)
    await expect(page.get_by_text("Answered for 2 runs")).to_be_visible()
    await expect(page.locator(".ask", has_text="Which city?")).to_be_focused()
    for _ in ("the run's link", "2025", "2026", "the text"):
        await page.keyboard.press("Tab")
    await page.keyboard.type("just 1 km")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator(".ask h2")).to_have_text(["Which size?"])
    await button(page, "Accept the assumption").press("Enter")
    await expect(page).to_have_title("Inbox · Roundtable")
    assert await answers(ada.api) == ["just 1 km", "2026", "2026", "decline"]


async def test_a_half_typed_answer_survives_and_another_tabs_answer_is_told(serve, log_in):
    ada = await log_in(await serve(asking()))
    older, run = await ada.api.run("Task z: Which year?"), await ada.api.run("Task a: Which year?")
    page = await ada.open()
    await page.get_by_label("Your answer").fill("The year of")
    await page.goto("about:blank")
    ok(await ada.api.do(f"runs/{older['id']}/cancel"))
    await page.goto(ada.url)
    await ada.api.run("Task b: Which city?")
    await expect(page.locator(".ask")).to_have_count(2)
    await expect(page.get_by_label("Your answer").first).to_have_value("The year of")

    other = await ada.open(f"runs/{run['id']}")
    await button(other, "2026").click()
    await expect(other.locator(".remark.question")).to_contain_text("Which year?ada: 2026")
    await expect(page.locator(".receipt")).to_contain_text("Answered in another tab or elsewhere: 2026")
    await expect(page.locator(".receipt")).to_contain_text("You had typed: The year of")


async def test_a_double_click_sends_one_answer_and_a_failed_request_is_repeated_under_its_key(serve, log_in):
    ada = await log_in(await serve(asking()))
    for task in ("Task a: Which year?", "Task b: Which city?"):
        await ada.api.run(task)
    page, keys = await ada.open(), []

    async def fail_the_second(route):
        keys.append(route.request.headers["idempotency-key"])
        await (route.continue_() if len(keys) != 2 else route.abort())

    await page.route("**/answer", fail_the_second)
    await button(page, "2025").first.dblclick()
    await expect(page.locator(".ask")).to_have_count(1)
    # The second click of a slow double click lands on what has moved under the pointer.
    await button(page, "2025").dispatch_event("click", {"detail": 2})

    ada.expect_failed_requests("ERR_FAILED")
    await page.get_by_label("Your answer").fill("Oslo")
    await button(page, "Send").click()
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    await button(page, "Send").click()
    await expect(page.locator(".receipt.answered")).to_have_count(2)
    assert (len(keys), keys[1] == keys[2], await answers(ada.api)) == (3, True, ["2025", "Oslo"])


async def test_an_approval_shows_exact_calls_and_takes_a_decision_for_each(serve, log_in):
    refunded = []

    @tool
    def refund(order: int, note: str) -> str:
        """Refund an order."""
        refunded.append(order)
        return "Refunded."

    calls = [call("write_file", path="a b#.txt", content="new\n"), call("refund", order=2**53 + 1, note="a\u202eb")]
    seats = equipped("write_file", "refund", name="ops", write_policy="confirm_all")
    ada = await log_in(await serve(Panel(ann=using(calls)), seats, tools=[refund]), color_scheme="dark", **PHONE)
    await ada.api.run()
    page = await ada.open()
    write, pay = page.locator(".proposal").first, page.locator(".proposal").last
    await expect(write.locator("ins")).to_have_text("+new")
    await expect(pay.locator("dd")).to_have_text(["9007199254740993", "aU+202Eb"])
    await write.get_by_label("Approve").check()
    await button(page, "Send 2 decisions").click()
    await expect(page.get_by_role("alert")).to_have_text("Call 2, refund, has no decision yet.")
    await pay.get_by_label("Reject").check()
    await pay.get_by_label("Reason").fill("Wrong order.")
    await check_page(page)
    await button(page, "Send 2 decisions").click()

    await page.get_by_role("link", name="Watch the run").click()
    await expect(page.locator(".answer")).to_contain_text("Wrong order.")
    await expect(page.locator(".call summary")).to_contain_text(["refundaU+202Ebrejected", "write_file"])
    await expect(page.locator(".remark .proposal").last).to_contain_text("9007199254740993")
    assert (await downloaded(page, "a b#.txt"), refunded) == ("new\n", [])


async def test_a_tools_form_and_a_cap_are_answered_in_their_own_terms(serve, log_in):
    properties = {
        "seats": {"type": "integer", "title": "Seats"},
        "class": {"enum": ["first", "second"]},
        "meals": {"type": "array", "items": {"enum": ["lunch", "dinner"]}},
        "window": {"type": "boolean"},
        "remark": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    }

    @tool(risk="read")
    def book(invocation: Invocation) -> str:
        """Book a train."""
        if invocation.answers:
            return "Booked."
        raise InputNeededError([InputRequest("trip", "Which trip?", {"type": "object", "properties": properties})])

    panel = Panel(ann=using(call("book")), bob=Reply(says(1), input_tokens=5, output_tokens=5))
    tables = equipped("book", name="trips"), equipped(seats=["bob"], name="plain")
    ada = await log_in(await serve(panel, *tables, tools=[book]))
    await ada.context.add_init_script("delete Navigator.prototype.locks")  # As on plain HTTP, where it polls.
    await ada.api.run()
    page = await ada.open()
    await page.get_by_label("Seats").fill("2")
    capped = await ada.api.run(table="plain", max_total_tokens=10)
    await page.get_by_label("class").select_option("second")
    await page.get_by_label("dinner").check()
    await page.get_by_label("window").select_option("No")
    await check_page(page)
    await button(page, "Send").click()
    await page.get_by_label("New cap, in tokens").fill("90000")
    await button(page, "Raise the cap").click()
    await expect(page.locator(".receipt.answered")).to_contain_text(["seats: 2", "a cap of 90,000 tokens"])
    assert [pause["data"] for pause in (await ada.api.read("pauses", status="answered"))["items"]] == [
        {"seats": 2, "class": "second", "meals": ["dinner"], "window": False},
        {"max_total_tokens": 90_000},
    ]
    assert (await ada.api.settled(capped))["status"] == "succeeded"


async def test_a_tool_gets_words_no_script_is_a_link_and_an_interrupted_call_is_skipped(serve, log_in):
    given, mailed = [], asyncio.Event()

    @tool(risk="read")
    def look_up(invocation: Invocation) -> str:
        """Look an order up."""
        if not invocation.answers:
            order = InputRequest("order", "Which order?", needs_text=True)
            raise InputNeededError([order, InputRequest("shop", "Log in.", url="javascript:alert(1)")])
        given.append(invocation.answers.by_id["order"].text)
        return "Found."

    @tool(risk="write")
    async def mail() -> str:
        """Mail the invoice."""
        mailed.set()
        return await asyncio.Future()

    seats = equipped("look_up", "mail", write_policy="allow")
    server = await serve(Panel(ann=using(call("look_up"), call("mail"))), seats, tools=[look_up, mail])
    ada = await log_in(server)
    ada.expect_failed_requests("net::ERR_", "503")
    page = await ada.open(f"runs/{(await ada.api.run())['id']}")
    await expect(page.locator(".visit")).to_contain_text("javascript:alert(1)")
    await expect(page.locator(".ask a")).to_have_count(0)
    await button(page.locator(".ask", has_text="Log in."), "Done").click()
    await page.get_by_label("Your answer").fill("4471")
    await button(page, "Send").click()

    await mailed.wait()
    await server.stop()
    await server.start()
    await expect(page.locator(".unknown_outcome")).to_contain_text("may or may not")
    await expect(page.locator(".call .running")).to_be_hidden()
    await button(page, "Skip it").click()
    await expect(page.locator(".reply").last).to_have_text("ada: skipped")
    assert given == ["4471"]


async def test_hostile_long_and_right_to_left_text_stays_text_and_fits_a_phone(serve, log_in):
    text = f"ما هي السنة؟ {HOSTILE} {'x' * 400}"
    markdown = f"{text}\n\n[link](javascript:alert(3)) ![picture](/v1/me) **bold**\n\n```\n{'y' * 400}\n```"
    question = ASK | {"question": text, "options": [text], "assumption": text, "reason": text}
    panel = Panel(manager=[question, DISPATCH], ann=says(HOSTILE, markdown), chair=f"So: {markdown}\nDISSENT: none")
    ada = await log_in(await serve(panel, table(["ann"])), color_scheme="dark", **PHONE)
    await ada.api.run(text)
    page = await ada.open()
    await expect(page.locator(".ask h2")).to_have_text(text)
    await check_page(page)
    await page.locator("button.option").tap()
    await page.get_by_role("link", name="Watch the run").tap()
    await expect(page.locator(".answer strong")).to_have_text("bold")
    await expect(page.locator(".turn strong")).to_have_text("bold")
    await expect(page.locator(".turn .prose p").first).to_have_text(text)
    await expect(page.locator(".turn .prose p").first).to_have_css("direction", "rtl")
    await expect(page.locator("main :is(img, script, [href^=javascript])")).to_have_count(0)
    await check_page(page)


async def test_more_tabs_than_connections_all_stay_live(serve, log_in):
    ada = await log_in(await serve(asking()))
    run, tabs = await ada.api.run("Task a: Which year?"), []
    for _ in range(7):
        tabs.append(tab := await ada.open(f"runs/{run['id']}"))
        await expect(tab.locator(".remark")).to_contain_text("decides to ask")
        await set_hidden(tab, True)
    await tabs.pop().close()  # It had the inbox's stream.
    ok(await ada.api.do(f"pauses/{run['pauses'][0]['id']}/answer", text="2026"), 202)
    for tab in tabs:
        await expect(tab).to_have_title("Task a: Which year? · Roundtable")
    await set_hidden(tabs[0], False)
    await expect(tabs[0].locator(".answer")).to_have_text("All in all.")
