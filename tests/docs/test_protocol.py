import re
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from retinue_protocol import messages

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()


def records_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        for field in annotation.model_fields.values():
            yield from records_in(field.annotation)
    for inner in get_args(annotation):
        yield from records_in(inner)


def test_the_page_has_every_message_and_record_with_exactly_its_fields():
    rows = re.findall(r"^\| (?:([→←]) \| `(\w+)`|([A-Z]\w+)) \|((?: `\w+\??`,?)*) \|.* \|$", PAGE, re.MULTILINE)
    written = {arrow + kind + record: set(re.findall(r"\w+", fields)) for arrow, kind, record, fields in rows}
    for record in set(records_in(messages.Message)):
        fields, name = set(record.model_fields), record.__name__
        if "type" in fields:
            name = ("→" if issubclass(record, messages.FromWorker) else "←") + record.model_fields["type"].default
            fields -= {"type", "task", "attempt"}
        assert written.pop(name) == fields, name
    assert not [name for name in written if name[0] in "→←"]
