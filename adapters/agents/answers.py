"""What an agent in another process may answer in JSON. Commands and HTTP endpoints share the words."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from ...kernel import codec
from ...kernel.checks import whole
from ...kernel.errors import AgentFailed, InvalidInput, shown, suggestion
from ...kernel.model.budget import NANOS, nanos
from ...kernel.model.wake import Result, Wake

OUTCOMES = ("ok", "report", "silent", "failed", "done")


def json_value(data: bytes | str) -> Any:
    """None if it is not JSON."""
    try:
        return codec.loads(data)
    except ValueError:
        return None


def field_at(event: Mapping[str, Any], name: str) -> Any:
    """A field, which dots can place inside others."""
    if name in event:
        return event[name]
    value: Any = event
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def text_of(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else codec.dumps(value)


def result_of(outcome: object, text: str | None) -> Result:
    match word := str(outcome).strip().lower():
        case "ok":
            return Result(text=text)
        case "report":
            return Result.report(text or "")
        case "silent":
            return Result.silent(text)
        case "failed":
            return Result.failed(text or "")
        case "done":
            return Result.done(text)
    raise AgentFailed(
        f"its outcome {shown(outcome)} is not one of {', '.join(OUTCOMES)}.{suggestion(word, OUTCOMES)}"
    )


def cost_of(value: object, name: str) -> int | None:
    """In billionths of a dollar, so that differences of totals are exact."""
    try:
        return None if value is None else nanos(_number(value), name)
    except InvalidInput as error:
        raise AgentFailed(f"it reported a cost that cannot be booked: {error}") from None


def count_of(value: object, name: str) -> int | None:
    try:
        return None if value is None else whole(_number(value), name)
    except InvalidInput as error:
        raise AgentFailed(f"it reported tokens that cannot be booked: {error}") from None


async def book(wake: Wake, cost: int | None, tokens: int | None, covers_earlier: bool = False) -> None:
    usd = None if cost is None else Decimal(cost) / NANOS
    await wake.spend(usd=usd, tokens=tokens, covers_earlier=covers_earlier)


def variables(env: Mapping[str, str] | None) -> dict[str, str]:
    """What a host adds to a child's environment, checked."""
    for name, value in (env or {}).items():
        if not isinstance(name, str) or not isinstance(value, str) or "=" in name or "\0" in name + value:
            raise InvalidInput("env", f"{shown(name)} cannot be set. Give names and values as plain text.")
    return dict(env or {})


def _number(value: object) -> object:
    """Shell scripts and decimal types write numbers as strings."""
    try:
        return float(Decimal(value)) if isinstance(value, str) and len(value) < 50 else value
    except (InvalidOperation, ValueError):
        return value
