"""Messages to frames and back: one msgpack map each."""

from typing import get_args

import msgpack

from retinue_protocol.messages import Message

MAX_FRAME_BYTES = 64 * 2**20

_CLASSES: dict[str, type[Message]] = {cls.model_fields["type"].default: cls for cls in get_args(Message)}


class FrameError(Exception):
    """A message is too large to send, or a frame is not a message."""


def encode(message: Message) -> bytes:
    frame: bytes = msgpack.packb(message.model_dump())
    # ZeroMQ drops an oversized frame and tells nobody, so the sender has to check.
    if len(frame) > MAX_FRAME_BYTES:
        raise FrameError(
            f"a '{message.type}' message of {len(frame) >> 20} MiB is over the bus's limit of "
            f"{MAX_FRAME_BYTES >> 20} MiB; give the task less text or fewer images"
        )
    return frame


def decode(frame: bytes) -> Message:
    try:
        fields = msgpack.unpackb(frame)
        return _CLASSES[fields["type"]].model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise FrameError(f"the peer sent a frame that is not a message: {error!s:.300}") from error
