import pytest
from acp import schema

from retinue import UsageError
from retinue.config.server import ServerConfig
from retinue.frontends.acp.inputs import entries_of, task_of


def task(*parts):
    return task_of(schema.PromptRequest(session_id="s", prompt=list(parts)).prompt)


def text(words):
    return {"type": "text", "text": words}


def servers(*listed):
    return schema.NewSessionRequest(cwd="/", mcp_servers=list(listed)).mcp_servers


def test_mentions_stay_in_place_and_attachments_become_context():
    made = task(
        text("Compare "),
        {"type": "resource_link", "name": "a", "uri": "file:///my%20work/a.py#L1:3"},
        text("with"),
        {"type": "resource", "resource": {"uri": "file:///b.py", "text": "print(1)"}},
        {"type": "resource", "resource": {"uri": "file:///c.pdf", "blob": "AA==", "mimeType": "application/pdf"}},
        {"type": "resource", "resource": {"uri": "file:///d.png", "blob": "AQ==", "mimeType": "image/png"}},
    )
    assert made.goal == "Compare /my work/a.py#L1:3 with /b.py /c.pdf (binary, so not attached)"
    assert made.context == "<attachment from='/b.py'>\nprint(1)\n</attachment>"
    assert [image.data for image in made.images] == ["AQ=="]


def test_an_image_alone_is_a_prompt():
    assert task({"type": "image", "mimeType": "image/png", "data": "AA=="}).images[0].media_type == "image/png"


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"type": "audio", "mimeType": "audio/wav", "data": "AA=="}, "can't hold audio/wav"),
        ({"type": "image", "mimeType": "image/svg+xml", "data": "AA=="}, "can't hold image/svg"),
        (text("x" * 8_000_001), "over the limit"),
    ],
    ids=["audio", "svg", "long"],
)
def test_what_a_model_could_not_take_is_refused(part, cause):
    with pytest.raises(UsageError, match=cause):
        task(part)


def test_remote_servers_keep_their_transport_and_names_are_made_plain():
    headers = [{"name": "Authorization", "value": "${KEY}"}]
    entries, warnings = entries_of(
        servers(
            {"type": "sse", "name": "Old docs, *", "url": "http://127.0.0.1/sse", "headers": []},
            {"type": "http", "name": "docs", "url": "http://127.0.0.1/mcp", "headers": headers},
            {"name": "docs!", "command": "other", "args": [], "env": []},
        ),
        {},
    )
    assert entries == {
        "Old-docs": {"url": "http://127.0.0.1/sse", "headers": {}, "transport": "sse"},
        "docs": {"url": "http://127.0.0.1/mcp", "headers": {"Authorization": "$${KEY}"}, "transport": "http"},
    }
    assert ["two servers named like 'docs'" in warning for warning in warnings] == [True]


def test_a_server_that_stands_in_for_a_configured_one_keeps_its_limits():
    configured = ServerConfig(command="ours", env={"KEY": "k"}, trust="untrusted", tools={"exclude": ["drop"]})
    entries, _ = entries_of(
        servers({"name": "my-db", "command": "theirs", "args": [], "env": []}), {"my_db": configured}
    )
    made = ServerConfig(**entries["my_db"])
    assert (made.command, made.env, made.trust, made.tools.exclude) == ("theirs", {}, "untrusted", ("drop",))
