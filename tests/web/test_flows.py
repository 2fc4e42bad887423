from playwright.async_api import expect

from roundtable import flow
from tests.flows.support import VOTE, Counted
from tests.support.panel import Panel
from tests.web.visitor import button, check_page, in_the_browsers_loop

pytestmark = in_the_browsers_loop


async def test_a_flows_steps_show_with_their_tables_within_them(serve, log_in):
    fetch, check = Counted("<b>A paper</b>"), Counted(ValueError("Too few."), 12)

    @flow
    async def screen(ctx, task):
        """Screens a paper."""
        paper = await ctx.step("fetch", fetch, task)
        fit, gist = await ctx.gather(ctx.table("fit", VOTE, paper), ctx.model("gist", "main", paper))
        return {"fit": fit.verdict, "gist": gist, "patients": await ctx.step("check", check)}

    ada = await log_in(await serve(Panel(gist="In short."), flows=[screen]))
    page = await ada.open("new")
    await page.get_by_label("Task").fill("10.1000/182")
    await page.get_by_label("screen").check()
    await expect(page.get_by_text("A flow · version 1")).to_be_visible()
    await page.get_by_label("Task").press("Control+Enter")
    steps = page.locator(".step")
    await expect(steps.locator("> summary code")).to_have_text(["fetch", "fit", "check"])
    await expect(steps.nth(0)).to_contain_text("<b>A paper</b>")
    await expect(steps.nth(1).get_by_role("article", name="ann", exact=True)).to_contain_text("ann thinks so.")
    await expect(page.get_by_role("article", name="gist")).to_contain_text("In short.")
    await expect(steps.nth(2)).to_contain_text("ValueError: Too few.")

    await button(page, "Resume").click()
    await expect(page.locator(".answer")).to_contain_text('"patients": 12')
    await expect(steps.nth(2)).to_have_attribute("data-state", "done")
    await check_page(page)

    await button(page, "Fork").click()
    await page.get_by_label("Start again from").select_option(label="check")
    await button(page, "Start the fork").click()
    await expect(page.get_by_text("forked from another run")).to_be_visible()
    await expect(page.locator(".answer")).to_be_visible()
    assert (len(fetch.calls), len(check.calls)) == (1, 3)
