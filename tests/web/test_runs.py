import asyncio
import re

from playwright.async_api import expect

from roundtable import Table
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.support.panel import ASK, DISPATCH, Gate, Panel, prompt, says, table
from tests.web.visitor import PHONE, Dictation, button, check_page, downloaded, file, in_the_browsers_loop

pytestmark = in_the_browsers_loop

NOTES = "Sales were flat in May. In June they ROSE by a third, thanks to the fair. July is not in yet."
ANSWER = 'They rose [notes.txt: "they rose by a third"] [notes.txt: "they rose by a third each year"].'


def text_of(page, seat):
    return page.get_by_role("article", name=seat, exact=True).locator(".prose")


async def test_a_run_is_launched_watched_and_read_with_its_citations(serve, log_in):
    seats = [{"id": "ann", "description": "Reads the figures."}, {"id": "bob"}, {"id": "cy"}, {"id": "di"}]
    sales = Table(name="sales", model="main", seats=seats, vote=["up", "down"], max_rounds=1)
    panel = Panel(
        manager=[ASK, DISPATCH],
        ann=Reply(says("up"), input_tokens=10, output_tokens=10, cost_usd=0.25),
        bob=(bob := Gate(says("up"))),
        cy=says("down"),
        di=ModelError("No such model."),
        chair=f"{ANSWER}\nANSWER: up",
    )
    ada = await log_in(await serve(panel, table(name="other"), sales))
    page = await ada.open("new")
    await page.get_by_label("Task").fill("How did sales go?")
    await page.get_by_label("sales").check()
    await page.get_by_label("Model").select_option("main")
    await page.get_by_label("Attach files").set_input_files(file("notes.txt", NOTES))
    await page.get_by_label("Spending cap").fill("900000")
    await page.get_by_label("The cap's unit").select_option("tokens")
    await expect(page.locator(".attachments li")).to_have_text("notes.txt×")
    await page.reload()
    await expect(page.get_by_text("Reads the figures.")).to_be_visible()
    await check_page(page)
    async with page.expect_request("**/v1/runs") as launch:
        await button(page, "Start the run").click()
    sent = (await launch.value).post_data_json
    assert (sent["table"], sent["model"], sent["max_total_tokens"]) == ("sales", "main", 900_000)

    await button(page, "Accept the assumption").click()
    await expect(page.locator(".turn .position")).to_have_text(["Position: up", "Position: down"])
    await expect(page.get_by_role("article", name="bob")).to_contain_text("Thinking")
    await expect(page.get_by_role("article", name="di")).to_contain_text("Absent")
    await expect(page.locator("#positions svg")).to_contain_text("cy, round 1: down")
    await check_page(page)
    bob.opened.set()

    await expect(page.locator("#outcome .figures")).to_contain_text("67%")
    await expect(page.locator("#outcome .remarks")).to_contain_text(["cy: down", "No such model.", "This year."])
    await expect(page.get_by_text("They rose [")).to_have_count(1)
    await expect(page.locator(".cite.doubtful")).to_contain_text("each year")
    await expect(page.locator("#files")).to_contain_text("notes.txt")
    await expect(page.locator(".quote.unverified button")).to_have_count(0)
    await check_page(page)
    await page.locator(".cite:not(.doubtful)").click()
    await expect(page.locator("#passage mark")).to_have_text("they ROSE by a third")
    await expect(page.locator("#passage > div")).to_have_text(NOTES)
    await page.keyboard.press("Escape")
    assert "How did sales go?" in await downloaded(page, "Report")
    await page.goto(f"{ada.url}/new")
    await expect(page.get_by_label("Task")).to_be_empty()


async def test_a_reload_a_lost_network_and_a_restart_neither_repeat_nor_lose_text(serve, log_in):
    paid = Reply(says(1, "Bob is done."), input_tokens=7, output_tokens=5)
    server = await serve(panel := Panel(ann=(ann := Dictation()), bob=paid), table(["ann", "bob"], routing=False))
    ada = await log_in(server)
    page = await ada.open(f"runs/{(await ada.api.launch())['id']}")
    note, text = page.locator("#say textarea"), text_of(page, "ann")
    ann.write("**One** 😀 two ")
    await expect(text).to_have_text("One 😀 two")
    await expect(page.locator("#run-status")).to_contain_text("Tokens12")
    await note.fill("Half a thou")
    await page.reload()
    await expect(text).to_have_text("One 😀 two")
    ann.write("three ")
    await expect(text).to_have_text("One 😀 two three")

    ada.expect_failed_requests("net::ERR_", "503")
    await ada.context.set_offline(True)
    server.app.state.service.open_streams.close()  # Going offline leaves open connections alone.
    server.app.state.service.open_streams.is_closed = False
    await expect(page.locator("#connection")).to_contain_text("The connection is lost")
    ann.write("four ")
    await ada.context.set_offline(False)
    await expect(text).to_have_text("One 😀 two three four")
    await expect(page.locator("#connection")).to_be_empty()

    await server.stop()
    await server.start()
    ann.write("Anew, ")
    await expect(text).to_have_text("Anew,")
    ann.write("and done.")
    ann.finish()
    await expect(page.locator(".answer")).to_have_text("All in all.")
    await expect(page.locator(".turn .prose")).to_have_text(["Anew, and done.", "Bob is done."])
    await expect(note).to_have_value("Half a thou")
    assert panel.calls["bob"] == 1


async def test_a_run_takes_a_note_is_stopped_forked_and_followed_up(serve, log_in):
    panel = Panel(ann=[ann := Dictation(), says(1, "Ann again.")])
    ada = await log_in(await serve(panel, table(["ann"], routing=False)))
    first = await ada.api.launch("First task")
    page = await ada.open(f"runs/{first['id']}")
    ann.write("So far ")
    await expect(text_of(page, "ann")).to_have_text("So far")
    await page.locator("#say textarea").fill("Mind the tax.")

    async def type_on(route):
        await page.locator("#say textarea").fill("Mind the tax. And the")
        await route.continue_()

    await page.route("**/interject", type_on, times=1)
    await button(page, "Add a note").click()
    await expect(page.locator("#say textarea")).to_have_value("And the")
    await expect(page.locator(".remark.person")).to_contain_text("Mind the tax.")
    await button(page, "Stop").click()
    await button(page, "Stop the run").click()
    await expect(page.locator("#outcome")).to_contain_text("The run was cancelled.")
    await page.reload()
    await expect(text_of(page, "ann")).to_have_text("So far")

    await button(page, "Fork").click()
    await expect(page.get_by_label("A note, read from")).to_have_value("Mind the tax.")
    await check_page(page)
    await button(page, "Start the fork").click()
    await expect(page.get_by_role("link", name="forked from another run")).to_have_attribute(
        "href", f"/runs/{first['id']}"
    )
    await expect(text_of(page, "ann")).to_have_text("Ann again.")
    await expect(page.locator("#given")).to_contain_text("Mind the tax.")
    await page.get_by_placeholder("Ask a follow-up").fill("And then?")
    await button(page, "Follow up").click()
    await expect(page.locator("#thread li")).to_have_text(["First task", "And then?"])
    await expect(page.locator(".answer")).to_be_visible()
    assert "First task\n\nThe user added: Mind the tax." in prompt(panel.of("ann")[-1])
    await page.get_by_role("link", name="History").click()
    await expect(page.locator(".list li", has_text="a fork")).to_have_count(1)


async def test_a_failed_run_says_why_and_is_resumed_with_its_inner_table(serve, log_in):
    panel = Panel(
        chair=[ModelError("The key was refused."), ModelError("Still refused."), "Inner answer.", "Outer answer."]
    )
    inner = table(["ann"], routing=False)
    outer = Table(model="main", routing=False, seats=[{"id": "board", "table": inner}])
    ada = await log_in(await serve(panel, outer))
    page = await ada.open(f"runs/{(await ada.api.run())['id']}")
    await expect(page.locator("#outcome")).to_contain_text("The key was refused.")
    await button(page, "Resume").click()
    await expect(page.locator("#outcome")).to_contain_text("Still refused.")
    await button(page, "Resume").click()
    await expect(page.locator(".answer")).to_have_text("Outer answer.")
    await page.get_by_text("At its own table").last.click()
    await expect(page.get_by_role("article", name="board").get_by_text("ann thinks so.").last).to_be_visible()


async def test_history_is_searched_filtered_and_paged_and_an_operator_sees_the_queue(serve, log_in):
    server = await serve(worker=False)
    olga, bo = await log_in(server, "olga", "operator"), await server.caller("bo")
    await olga.api.do(f"runs/{(await olga.api.launch('Oldest, about pears'))['id']}/cancel")
    for number in range(51):
        await bo.launch(f"Apples {number}")
    page = await olga.open("runs")
    titles = page.locator(".list .title")
    await expect(titles).to_have_count(50)
    await button(page, "Show more").click()
    await titles.get_by_text("Oldest, about pears").click()
    await page.wait_for_url("**/runs/*")
    await page.go_back()
    await expect(titles.get_by_text("Oldest, about pears")).to_be_in_viewport()
    await page.get_by_label("Search the tasks").fill("apples 42")
    await expect(titles).to_have_text(["Apples 42"])
    await check_page(page)
    await page.get_by_label("Whose runs").select_option("Mine")
    await page.reload()
    await expect(page.get_by_text("No run matches")).to_be_visible()

    await page.get_by_role("link", name="Queue").click()
    await expect(page.locator("#queue .figures > div").first).to_have_text(re.compile("Queued51the oldest for"))
    await button(page, "Show more").click()
    await expect(titles).to_have_count(51)
    await check_page(page)
    await titles.first.click()
    await expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    await expect(page.locator("main").get_by_role("button")).to_have_text(["Stop"])
    await button(page, "Stop").click()
    await button(page, "Stop the run").click()
    await expect(page.locator("#outcome")).to_contain_text("olga stopped it.")
    await page.goto(f"{olga.url}/runs?status=cancelled")
    await expect(titles).to_have_text(["Apples 50", "Oldest, about pears"])


async def test_history_shows_a_list_without_its_dashes(serve, log_in):
    direct = {"decision": "direct", "answer": "- 40 patients\n- 12 - 3 sites\n- -2 degrees"}
    ada = await log_in(await serve(Panel(manager=direct)))
    await ada.api.launch("The trial")
    page = await ada.open("runs")
    await expect(page.locator(".list .gist")).to_have_text(["40 patients · 12 - 3 sites · -2 degrees"])


async def test_a_launch_whose_reply_is_lost_is_one_run_even_after_a_reload(serve, log_in):
    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    ada = await log_in(await serve(worker=False))
    ada.expect_failed_requests("ERR_FAILED")
    page = await ada.open("new")
    await page.get_by_label("Task").fill("How did sales go?")
    await page.route("**/v1/runs", lose_the_reply, times=1)
    await button(page, "Start the run").click()
    await expect(page.get_by_text("Nothing is lost: try again")).to_be_visible()
    await page.reload()
    await button(page, "Start the run").click()
    await page.wait_for_url("**/runs/*")
    assert len((await ada.api.read("runs"))["items"]) == 1


async def test_any_framing_that_the_standard_allows_is_read_and_an_unfinished_event_is_not(serve, log_in):
    page = await (await log_in(await serve())).open("runs")
    stream = '\ufeffdata:[1,\r\n: aside\rid: a\0\ndata: "\u2028"]\r\rretry: 5\n\ndata: 2\r\n\r\ndata: 3\n'
    replies = [{"body": stream, "content_type": "text/event-stream"}, {"status": 204}]
    await page.route("**/v1/made-up", lambda route: route.fulfill(**replies.pop(0)))
    read = """async () => {
        const { follow } = await import(new URL("stream.js", document.querySelector("script[type=module]").src));
        const seen = [];
        const { signal } = new AbortController();
        await follow(() => "made-up", { signal, onOpen() {}, onData: (data) => seen.push(data) });
        return seen;
    }"""
    assert await page.evaluate(read) == [[1, "\u2028"], 2]


async def test_a_follow_up_keeps_the_cap_and_says_so(serve, log_in):
    ada = await log_in(await serve(Panel(), table(["ann"], routing=False)))
    first = await ada.api.launch("First task", max_total_tokens=900_000)
    page = await ada.open(f"runs/{first['id']}")
    await page.get_by_placeholder("with the same cap of 900,000 tokens").fill("And then?")
    await button(page, "Follow up").click()
    await expect(page).not_to_have_url(re.compile(first["id"]))
    assert [run["max_total_tokens"] for run in (await ada.api.read("runs"))["items"]] == [900_000] * 2


async def test_a_spared_seat_is_not_left_waiting_for_its_turn(serve, log_in):
    ada = await log_in(await serve(Panel(), table(vote="number", routing=False, stop_when_sure=True)))
    page = await ada.open("new")
    await page.get_by_label("Task").fill("How many?")
    await button(page, "Start the run").click()
    await expect(page.get_by_role("article", name="cy", exact=True)).to_contain_text("Spared")
    await expect(page.get_by_text("of the seats that answered (1 spared)")).to_be_visible()


async def test_a_run_that_ends_keeps_the_readers_place_and_makes_no_run_of_a_note(serve, log_in):
    draft = 'So 3*4*5 = $\\frac{120}{2}$ [notes.txt: "sales *fell* (a lot)"].\n\nשלום `-x;`\n\n' + "More.\n\n" * 60
    panel = Panel(ann=says(1, draft), chair=(chair := Gate("All in all.")))
    seats = [{"id": "ann", "model": "main"}]
    server = await serve(
        panel, Table(model="unused", routing=False, seats=seats, chair={"model": "main"}, manager={"model": "main"})
    )
    ada = await log_in(server, **PHONE)
    ada.expect_failed_requests("409")
    upload = await ada.api.post("/v1/sources", files={"file": ("notes.txt", NOTES.encode())})
    page = await ada.open(f"runs/{(await ada.api.launch(sources=[upload.json()['id']]))['id']}")
    await expect(text_of(page, "ann").locator("mfrac")).to_be_visible()
    await expect(text_of(page, "ann").locator(".cite.doubtful")).to_contain_text("sales fell (a lot)")
    await expect(text_of(page, "ann")).to_contain_text("So 3*4*5 =")
    # Right-to-left text around it would show this code as ";x-".
    assert (
        await text_of(page, "ann")
        .locator("code")
        .evaluate("""code => {
        const [first, last] = [0, 2].map((at) => {
            const range = new Range();
            range.setStart(code.firstChild, at);
            range.setEnd(code.firstChild, at + 1);
            return range.getBoundingClientRect().left;
        });
        return first < last;
    }""")
    )
    await expect(page.locator("#say")).to_be_in_viewport()
    await page.locator("#say textarea").fill("Mind the tax.")
    await (middle := page.get_by_text("More.").nth(30)).scroll_into_view_if_needed()
    chair.opened.set()

    await expect(button(page, "The answer is ready")).to_be_visible()
    await expect(middle).to_be_in_viewport()
    await button(page, "Add a note").click()
    await expect(page.get_by_role("alert")).to_contain_text("The run has ended")
    await expect(button(page, "Follow up")).to_be_visible()
    assert len((await ada.api.read("runs"))["items"]) == 1
    await expect(page.locator("#what-ran")).not_to_contain_text("unused")
    await check_page(page)


async def test_a_waiting_retry_says_when_and_can_be_tried_now(serve, log_in, sql):
    ada = await log_in(await serve(worker=False))
    run = await ada.api.launch()
    await asyncio.to_thread(sql, "UPDATE rt_runs SET retry_at = 4102444800")
    page = await ada.open(f"runs/{run['id']}")
    await expect(page.locator("#activity")).to_contain_text(re.compile(r"Next try at \d\d:\d\d"))
    await button(page, "Try now").click()
    await expect(page.locator("#activity")).to_have_text("Waiting for a worker…")
