from urllib.parse import quote

from roundtable.tools.sources import limits
from tests.support.panel import Panel, call, equipped, says, using
from tests.support.server import ok, refusal
from tests.tools.test_sources_samples import as_first_read

NAME = 'out/a "b"; ü.html'


async def upload(caller, name, content):
    return ok(await caller.post("/v1/sources", files={"file": (name, content)}), 201)


async def test_an_upload_is_a_source_for_its_own_user_alone(serve):
    server = await serve(Panel(ann=says(1, 'See [notes.txt: "The sky is green today."]')), equipped())
    ada, bo = await server.caller("ada"), await server.caller("bo")
    source = await upload(ada, "notes.txt", b"The sky is green today.")
    assert await upload(ada, "notes.txt", b"The sky is green today.") == source
    (citation,) = (await ada.run(sources=[source["id"]]))["result"]["citations"]
    assert (citation["source"], citation["verified"]) == ("notes.txt", True)
    assert refusal(await bo.do("runs", task="Why?", sources=[source["id"]])) == (404, "not_found")
    assert refusal(await ada.do("runs", task="Why?", sources=[__file__])) == (404, "not_found")


async def test_an_unreadable_upload_warns_at_once_and_in_the_result(serve):
    ada = await (await serve(None, equipped())).caller()
    source = await upload(ada, "scan.png", b"\x89PNG\r\n\x1a\n\x00\x00")
    assert not source["readable"]
    notes = await upload(ada, "notes.txt", b"The sky is green today.")
    assert source["warnings"][0] in (await ada.run(sources=[source["id"], notes["id"]]))["result"]["warnings"]
    alone = await ada.do("runs", task="Why?", sources=[source["id"]])
    assert refusal(alone) == (422, "invalid_input")
    assert source["warnings"][0] in alone.json()["detail"]


async def test_a_file_that_is_sent_again_is_read_anew_and_repeats_no_request(serve, monkeypatch):
    server = await serve(Panel(ann=says(1, 'See [a.csv: "n: 1"].')), equipped())
    ada = await server.caller()
    with as_first_read(monkeypatch):
        source = await upload(ada, "a.csv", b"m,n\nx,1")
        before = await ada.do("runs", key="once", task="Why?", sources=[source["id"]])
    assert await upload(ada, "a.csv", b"m,n\nx,1") == source
    assert (await ada.do("runs", key="once", task="Why?", sources=[source["id"]])).json()["id"] == before.json()["id"]
    assert (await ada.run(sources=[source["id"]]))["result"]["citations"][0]["verified"]


async def test_each_user_has_a_workspace_whose_artifacts_download_as_files(serve, tmp_path):
    panel = Panel(ann=using(call("list_files"), call("write_file", path=NAME, content="<script>1</script>")))
    server = await serve(panel, equipped("list_files", "write_file"))
    ada, bo = await server.caller("../ada"), await server.caller("bo")
    run, other = await ada.run(), await bo.run()
    assert other["result"]["answer"] == run["result"]["answer"]
    path = f"/v1/runs/{run['id']}/artifacts/"
    response = await ada.get(path + quote(NAME))
    assert (response.text, response.headers["content-type"]) == ("<script>1</script>", "application/octet-stream")
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''a%20%22b%22%3B%20%C3%BC.html"
    assert refusal(await ada.get(path + "%2e%2e%2f%2e%2e%2f%2e%2e%2fruns.db")) == (404, "not_found")
    files = list((tmp_path / "files").rglob("*.html"))
    assert len(files) == 2
    for file in files:
        file.unlink()
        file.symlink_to(__file__)
    assert refusal(await ada.get(path + quote(NAME))) == (409, "artifact_changed")


async def test_a_code_task_runs_commands_only_if_its_table_says_so(serve):
    panel = Panel()
    ada = await (await serve(panel, equipped(name="plain"), equipped("run_command", name="shell"))).caller()
    await ada.settled(
        ok(await ada.do(f"runs/{(await ada.run(table='shell', kind='code'))['id']}/fork", table="plain"), 202)
    )
    await ada.run(table="plain", kind="code")
    offered = [{tool.name for tool in request.tools} for request in panel.of("ann")]
    assert [("run_command" in names, "write_file" in names) for names in offered] == [
        (True, False),
        (False, True),
        (False, True),
    ]


async def test_a_report_is_served_apart_from_the_servers_own_pages(serve):
    ada = await (await serve()).caller()
    path = f"/v1/runs/{(await ada.run('Why <b>so</b>?'))['id']}/report"
    page, text = await ada.get(path), await ada.get(path, params={"format": "markdown"})
    assert "Why &lt;b&gt;so" in page.text
    assert page.headers["content-security-policy"].startswith("sandbox")
    assert (text.headers["content-type"], "All in all." in text.text) == ("text/markdown; charset=utf-8", True)


async def test_uploads_count_towards_the_limit_on_a_runs_sources(serve, monkeypatch):
    monkeypatch.setattr(limits, "TOTAL_BYTES", 15)
    ada = await (await serve(worker=False)).caller()
    ids = [(await upload(ada, name, b"Ten bytes."))["id"] for name in ("a.txt", "b.txt")]
    assert refusal(await ada.do("runs", task="Why?", sources=ids)) == (413, "too_large")
    await ada.launch(sources=ids[:1])
