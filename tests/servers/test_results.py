import json
import re

from support.host import awkward, hosting
from support.model import call, echo

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


def text(words):
    return {"type": "text", "text": words}


def handle_in(result):
    return re.search(r'read_result\(handle="(.+?)"\)', result)[1]


async def test_every_kind_of_content_becomes_something_readable(world):
    awkward(world)
    link = {"type": "resource_link", "uri": "file:///a", "name": "a"}
    async with hosting(world) as host:
        for result, expected in [
            ({"content": [{"type": "resource", "resource": {"uri": "x://y", "text": "z"}}]}, "[resource x://y]\nz"),
            ({"content": [text("see"), link]}, "see\n[link to the resource file:///a: a]"),
            ({"content": [{"type": "chart", "x": 1}, "bare", text("kept")]}, '{"type":"chart","x":1}\nbare\nkept'),
            ({"structuredContent": {"n": 1}}, '{"n":1}'),
            ({"content": [text('{"n": 1}')], "structuredContent": {"n": 1}}, '{"n": 1}'),
            ({"content": [text("one")], "structuredContent": {"result": "one"}}, "one"),
            ({"content": [text("Found one")], "structuredContent": {"id": 7}}, 'Found one\n{"id":7}'),
        ]:
            assert await host.text("reply", result=result) == expected
        failure = {"content": [], "isError": True, "structuredContent": {"reason": "quota"}}
        assert await host.error("reply", result=failure) == '{"reason":"quota"}'


async def test_a_flaw_in_a_result_does_not_cost_the_work_that_the_tool_did(world):
    awkward(world)
    async with hosting(world) as host:
        for result, expected in [
            ({}, ""),
            ({"content": None, "isError": None}, ""),
            ({"content": None, "structuredContent": [1]}, '{"result":[1]}'),
            ({"content": "bare"}, "bare"),
            ({"content": text("alone")}, "alone"),
            ({"content": [text({"n": 1}), {"type": "text"}]}, '{"n":1}\n{"type":"text"}'),
            ({"content": [text("urgent") | {"annotations": {"priority": 5}}]}, "urgent"),
            ({"content": [{"type": "resource_link", "uri": "a"}]}, "[link to the resource a: a]"),
            ({"content": [{"type": "resource", "resource": {}}]}, '{"type":"resource","resource":{}}'),
        ]:
            assert await host.text("reply", result=result) == expected
        for data in (PNG, f"data:image/png;base64,{PNG}", f"{PNG[:76]}\n{PNG[76:]}\n"):
            output = await host.call("reply", result={"content": [{"type": "image", "data": data}]})
            assert [(image.media_type, image.data) for image in output.images] == [("image/png", PNG)]


async def test_an_image_is_shown_under_its_true_type_and_other_binaries_are_kept_behind_a_handle(world, model):
    awkward(world)
    image = {"type": "image", "mimeType": "image/jpeg", "data": PNG}
    audio = {"type": "audio", "mimeType": "audio/wav", "data": "UklGRgAAAAA="}
    both = call("mcp__it__reply", result={"content": [image]}) + call("mcp__it__reply", result={"content": [audio]})
    model.on("go", both, lambda r: call("read_result", handle=handle_in(r.results[1])), echo)
    result = await world.run("go", toolsets=["it"])
    assert f"data:image/png;base64,{PNG}" in json.dumps(model.requests[1].messages)
    assert "audio/wav" in model.requests[1].results[1]
    assert result.text.startswith(audio["data"])


async def test_a_five_megabyte_result_is_previewed_and_a_remote_worker_can_page_it_to_its_end(world, model):
    def page(**arguments):
        return lambda request: call("read_result", handle=handle_in(request.results[0]), **arguments)

    awkward(world)
    big = call("mcp__it__echo", text="012345678é", times=500_000)
    model.on("go", big, page(offset=13, limit=8), page(offset=4_999_997), page(offset=6_000_000), page(), "done")
    secret = "a join secret for this test only"
    async with world.orchestrator(workers=0) as orchestrator:
        address = orchestrator.admit_workers("tcp://127.0.0.1:0", secret)
        elsewhere = {"HOME": str(world.folder / "elsewhere"), "RETINUE_JOIN_SECRET": secret}
        world.start("worker", "--connect", address, env=elsewhere)
        await orchestrator.run("go", toolsets=["it"])
    preview, middle, end, past, first = model.requests[-1].results
    assert len(preview) < 10_000
    assert "of 5,000,000 characters" in preview
    assert middle == "345678é0\n[characters 13 to 21 of 5000000; next offset: 21]"
    assert end.startswith("78é\n") and end.endswith("the end]")
    assert "past its end" in past
    assert 10_000 < len(first) < 51_000
