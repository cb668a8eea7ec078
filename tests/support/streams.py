"""A reply as each of the three APIs streams it. Every event is checked against the vendor's own types."""

from support.shapes import check

APIS = ["chat_completions", "responses", "anthropic_messages"]


def request_shape(api):
    if api == "anthropic_messages":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Shape
    elif api == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Shape
    else:
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Shape
    return Shape


def reply(api, text="", calls=(), *, signature=None, stop="done"):
    """`calls` are (id, name, arguments). The usage is 1,000 tokens in, of which 600 were cached, and 50 out."""
    if api == "anthropic_messages":
        from anthropic.types import RawMessageStreamEvent as Shape
    elif api == "responses":
        from openai.types.responses import ResponseStreamEvent as Shape
    else:
        from openai.types.chat import ChatCompletionChunk as Shape
    build = dict(zip(APIS, (_chat, _responses, _anthropic), strict=True))[api]
    events = build(text, calls, signature, stop)
    check(events, list[Shape])
    return events


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _chat(text, calls, _, stop):
    events = [chunk(role="assistant"), *(chunk(content=piece) for piece in _pieces(text))]
    for index, (given_id, name, arguments) in enumerate(calls):
        events.append(
            chunk(tool_calls=[{"index": index, "id": given_id, "type": "function", "function": {"name": name}}])
        )
        events += [chunk(tool_calls=[{"index": index, "function": {"arguments": p}}]) for p in _pieces(arguments)]
    finish = {"done": "tool_calls" if calls else "stop", "cut_off": "length", "refused": "content_filter"}[stop]
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
    usage["prompt_tokens_details"] = {"cached_tokens": 600}
    return [*events, chunk(finish), chunk() | {"choices": [], "usage": usage}]


def message_item(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content, **more}


def _responses(text, calls, signature, stop):
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}] if signature else []
    items += [message_item(text)] if text else []
    items += [{"type": "function_call", "id": "fc_1", "call_id": i, "name": n, "arguments": a} for i, n, a in calls]
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "in_progress"}
    delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0}
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    usage["input_tokens_details"] = {"cached_tokens": 600, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    reason = {"cut_off": "max_output_tokens", "refused": "content_filter"}.get(stop)
    status = "incomplete" if reason else "completed"
    ending = {"status": status, "output": items, "usage": usage, "incomplete_details": reason and {"reason": reason}}
    events = [
        {"type": "response.created", "response": response},
        *(delta | {"delta": piece, "logprobs": []} for piece in _pieces(text)),
        *({"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)),
        {"type": f"response.{status}", "response": response | ending},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(text, calls, signature, stop):
    blocks = []
    if signature is not None:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces("Let me think.")]
        deltas += [{"type": "signature_delta", "signature": signature}] if signature else []
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(text)]))
    for given_id, name, arguments in calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(arguments)]
        blocks.append(({"type": "tool_use", "id": given_id, "name": name, "input": {}}, deltas))
    usage = {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    reason = {"done": "tool_use" if calls else "end_turn", "cut_off": "max_tokens", "refused": "refusal"}[stop]
    events.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}})
    return [*events, {"type": "message_stop"}]
