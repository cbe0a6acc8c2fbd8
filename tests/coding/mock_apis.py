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
    if not body.get("stream"):
        return message
    delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])} if call else None
    return [  # as in the documented stream, the true output count comes only in message_delta
        {
            "type": "message_start",
            "message": message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}},
        },
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": block | ({"input": {}} if call else {"text": ""}),
        },
        {"type": "content_block_delta", "index": 0, "delta": delta or {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}, "usage": usage},
        {"type": "message_stop"},
    ]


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
    }
    done = response | {"status": "completed", "output": [item], "usage": usage}
    if not body.get("stream"):
        return done
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": done},
    ]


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
    choice = {
        "index": 0,
        "delta" if body.get("stream") else "message": message,
        "finish_reason": "tool_calls" if call else "stop",
    }
    answer = {
        "id": new_id("chatcmpl-"),
        "created": int(time.time()),
        "model": body.get("model"),
        "choices": [choice],
        "usage": {
            "prompt_tokens": used_in,
            "completion_tokens": used_out,
            "total_tokens": used_in + used_out,
        },
    }
    return [answer, "[DONE]"] if body.get("stream") else answer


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
    if not body["stream"]:
        return answer
    if call:
        return [answer]
    first = {"candidates": [{"content": {"role": "model", "parts": [{"text": text[:5]}]}, "index": 0}]}
    part["text"] = text[5:]  # text comes in more than one chunk
    return [first, answer]


APIS = {"/messages": anthropic, "/responses": responses, "/chat/completions": chat, "enerateContent": gemini}
