"""Answers in the shapes of Anthropic Messages, OpenAI Responses and chat completions, and Gemini."""

import json
import time
import uuid


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:20]


def error(api, kind):
    """Status, headers and body, shaped after each provider's documentation."""
    status = {"quota": 400 if api == "anthropic" else 429, "limit": 429}.get(kind) or int(kind)
    reset = int(time.time()) + 3 * 3600
    if api == "anthropic":
        name, text = {
            "429": ("rate_limit_error", "This request would exceed your organization's rate limit."),
            "401": ("authentication_error", "invalid x-api-key"),
            "quota": ("invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
            "limit": ("rate_limit_error", "This request would exceed your account's rate limit."),
        }.get(kind, ("overloaded_error", "Overloaded"))
        headers = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": reset,
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "retry-after": 3 * 3600,
        }
        return (
            status,
            headers if kind == "limit" else {},
            {"type": "error", "error": {"type": name, "message": text}},
        )
    if api == "gemini":
        status = 503 if status == 529 else status
        name = {429: "RESOURCE_EXHAUSTED", 401: "UNAUTHENTICATED"}.get(status, "UNAVAILABLE")
        text = {
            429: "Resource has been exhausted (e.g. check quota).",
            401: "Invalid authentication credentials.",
        }
        said = {"code": status, "status": name, "message": text.get(status, "The model is overloaded.")}
        if kind == "quota":
            said["message"] = "Your project has exceeded its monthly spending cap."
        elif kind == "limit":
            said["message"] = "You exceeded your current quota, please check your plan and billing details."
            said["details"] = [
                {
                    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
                    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
                }
            ]
        return status, {}, {"error": said}
    name, text = {
        "429": ("rate_limit_exceeded", "Rate limit reached."),
        "401": ("invalid_api_key", "Incorrect API key provided."),
        "quota": ("insufficient_quota", "You exceeded your current quota."),
        "limit": ("usage_limit_reached", "The usage limit has been reached"),
    }.get(kind, ("server_error", "The server is overloaded."))
    more = {"plan_type": "plus", "resets_at": reset} if kind == "limit" else {}
    return (
        503 if status == 529 else status,
        {},
        {"error": {"type": name, "code": name, "message": text, **more}},
    )


def anthropic(body, text, call, used_in, used_out):
    block = {"type": "tool_use", "id": new_id("toolu_"), "name": call[1], "input": call[2]} if call else None
    block = block or {"type": "text", "text": text}
    stop = "tool_use" if call else "end_turn"
    usage = {
        "input_tokens": used_in,
        "output_tokens": used_out,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    }
    message = {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": [block],
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": usage,
    }
    return anthropic_stream(message) if body.get("stream") else message


def anthropic_stream(message):
    """As in the documented stream, the true output count comes only in message_delta."""
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(message["content"]):
        empty, deltas = {}, []
        if "input" in block:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        for field in ("text", "thinking", "signature"):
            if field in block:
                empty[field] = ""
                deltas.append({"type": f"{field}_delta", field: block[field]})
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def responses(body, text, call, used_in, used_out):
    if call and isinstance(call[2], str):
        item = {
            "type": "custom_tool_call",
            "id": new_id("ctc_"),
            "call_id": new_id("call_"),
            "name": call[1],
            "input": call[2],
            "status": "completed",
        }
    elif call:
        item = {
            "type": "function_call",
            "id": new_id("fc_"),
            "call_id": new_id("call_"),
            "name": call[1],
            "arguments": json.dumps(call[2]),
            "status": "completed",
        } | ({"namespace": call[0]} if call[0] else {})
    else:
        item = {
            "type": "message",
            "id": new_id("msg_"),
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
    usage = {
        "input_tokens": used_in,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": used_out,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": used_in + used_out,
    }
    response = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": body.get("model"),
        "status": "completed",
        "output": [item],
        "usage": usage,
    }
    return responses_stream(response) if body.get("stream") else response


def responses_stream(response):
    start = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [{"type": "response.created", "response": start}]
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty, deltas = {}, []
        if item["type"] == "function_call":
            empty = {"arguments": ""}
            deltas = [{"type": "response.function_call_arguments.delta", "delta": item["arguments"]}]
        elif item["type"] == "message":
            [part], empty = item["content"], {"content": []}
            field, kind = "text" if "text" in part else "refusal", f"response.{part['type']}"
            place |= {"content_index": 0, "logprobs": []}
            deltas = [{"type": f"{kind}.delta", "delta": part[field]}]
            deltas.append({"type": f"{kind}.done", field: part[field]})
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        events += [delta | place for delta in deltas]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def chat(body, text, call, used_in, used_out):
    message = {"role": "assistant", "content": None if call else text}
    if call:
        message["tool_calls"] = [
            {
                "index": 0,
                "id": new_id("call_"),
                "type": "function",
                "function": {"name": call[1], "arguments": json.dumps(call[2])},
            }
        ]
    answer = {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}],
        "usage": {
            "prompt_tokens": used_in,
            "completion_tokens": used_out,
            "total_tokens": used_in + used_out,
        },
    }
    return chat_stream(answer) if body.get("stream") else answer


def chat_stream(answer):
    [choice] = answer["choices"]
    delta = {"index": 0, "delta": choice["message"], "finish_reason": choice["finish_reason"]}
    return [answer | {"object": "chat.completion.chunk", "choices": [delta]}, "[DONE]"]


def gemini(body, text, call, used_in, used_out):
    if "json" in body.get("generationConfig", {}).get("responseMimeType", ""):  # its router and loop detector
        text = json.dumps(
            {
                "reasoning": "mock",
                "next_speaker": "user",
                "model_choice": "pro",
                "complexity_reasoning": "mock",
                "complexity_score": 90,
                "unproductive_state_analysis": "mock",
                "unproductive_state_confidence": 0,
            }
        )
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": text}
    answer = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": used_in,
            "candidatesTokenCount": used_out,
            "totalTokenCount": used_in + used_out,
        },
        "modelVersion": body["model"],
    }
    return gemini_stream(answer) if body["stream"] else answer


def gemini_stream(answer):
    part = next(iter(answer["candidates"][0]["content"]["parts"]), {})
    if "text" not in part:
        return [answer]
    first = {
        "candidates": [
            {"content": {"role": "model", "parts": [part | {"text": part["text"][:5]}]}, "index": 0}
        ]
    }
    part["text"] = part["text"][5:]  # text comes in more than one chunk
    return [first, answer]


APIS = {"/messages": anthropic, "/responses": responses, "/chat/completions": chat, "enerateContent": gemini}
STREAMS = {
    "anthropic": anthropic_stream,
    "responses": responses_stream,
    "chat": chat_stream,
    "gemini": gemini_stream,
}
