import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue_protocol import messages as bus
from retinue_protocol.codec import MAX_FRAME_BYTES, FrameError, decode, encode
from retinue_protocol.conversation import Call, Image, Native, Prompt, Reply, ToolResult, Usage

text = st.text(max_size=20)
images = st.lists(st.builds(Image, media_type=text, data=text), max_size=2).map(tuple)
calls = st.builds(Call, id=text, name=text, arguments=text)
replies = st.builds(
    Reply,
    text=text,
    calls=st.lists(calls, max_size=2).map(tuple),
    native=st.none() | st.builds(Native, origin=text, content=text),
)
results = st.builds(ToolResult, call_id=text, text=text, images=images, is_error=st.booleans())
entries = st.builds(Prompt, text=text, images=images) | replies | results
attempt = {"task": text, "attempt": st.integers(0, 2**31)}
messages = st.one_of(
    st.builds(bus.Hello, version=st.integers(0, 9), proof=text, name=text),
    st.builds(bus.Start, system=text, history=st.lists(entries, max_size=4).map(tuple), **attempt),
    st.builds(bus.TurnTaken, reply=replies, usage=st.builds(Usage, cost=st.none() | st.floats(0, 9)), **attempt),
    st.builds(bus.CallWanted, call=calls, **attempt),
    st.builds(bus.CallAnswered, result=results, **attempt),
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | text | st.binary(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)


def decodes_or_is_refused(frame):
    try:
        return isinstance(decode(frame), bus.Message)
    except FrameError:
        return True


@given(messages)
def test_a_message_survives_the_trip(message):
    assert decode(encode(message)) == message


@given(messages, st.data())
def test_a_damaged_frame_raises_nothing_but_frame_error(message, data):
    frame = bytearray(encode(message))
    for _ in range(data.draw(st.integers(1, 4))):
        frame[data.draw(st.integers(0, len(frame) - 1))] = data.draw(st.integers(0, 255))
    assert decodes_or_is_refused(bytes(frame[: data.draw(st.integers(0, 2 * len(frame)))]))


@given(messages, values, st.data())
def test_a_field_of_any_other_shape_raises_nothing_but_frame_error(message, value, data):
    fields = message.model_dump()
    assert decodes_or_is_refused(msgpack.packb(fields | {data.draw(st.sampled_from(list(fields))): value}))


@pytest.mark.parametrize(
    "frame", [b"", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\x80\x04\x95pickled."], ids=range(4)
)
def test_bombs_and_pickles_are_refused(frame):
    with pytest.raises(FrameError):
        decode(frame)


def test_the_sender_hears_of_a_message_over_the_limit():
    with pytest.raises(FrameError, match="over the bus's limit of 64 MiB"):
        encode(bus.Refusal(reason="x" * MAX_FRAME_BYTES))
