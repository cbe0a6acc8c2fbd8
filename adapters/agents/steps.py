"""The entries that adapters add to a run's log, so that every agent's log reads alike."""

from ...kernel import codec
from ...kernel.model.budget import dollars_text
from ...kernel.model.wake import Wake
from .pricing import Usage

MAX_ARGUMENTS = 500  # characters, as is the next
MAX_OUTPUT = 1000


def log_tool(wake: Wake, name: str, arguments: object = None) -> None:
    """A call of a tool. `arguments` are text, or values that are shown as JSON."""
    wake.log(f"tool: {name} {_cut(_text(arguments or ''), MAX_ARGUMENTS)}".rstrip())


def log_output(wake: Wake, text: object) -> None:
    """What a tool returned. Nothing is logged for one that returned nothing."""
    if shown := _text("" if text is None else text).strip():
        wake.log(f"output: {_cut(shown, MAX_OUTPUT)}")


def log_step(wake: Wake, usage: Usage, usd: float | None, *, estimated: bool = False) -> None:
    """A model call. Log it before `wake.spend`, which may interrupt the run."""
    parts = ["cost unknown" if usd is None else dollars_text(usd)]
    if usage.tokens:
        cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
        out = f" in{cached}, {usage.output:,} out" if usage.output or cached else ""
        parts.append(f"{usage.input:,} tokens{out}")
    if usage.model:
        parts.append(usage.model)
    wake.log(f"step: {', '.join(parts)}{' (estimated)' if estimated else ''}")


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return codec.dumps(value)
    except (TypeError, ValueError):
        return str(value)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit:,} more characters)"
