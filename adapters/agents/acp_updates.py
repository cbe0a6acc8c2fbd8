"""What an ACP agent says and does after a prompt: its reply, and its tool calls for the log."""

import hashlib

from acp import schema

from ...kernel.model.wake import MAX_REPLY, Wake
from .steps import log_output, log_tool

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress

_FINISHED = ("completed", "failed")


class Listener:
    """Tells what is new from history that is still being replayed after `session/load`.

    A replay shows by a user's message that is not this prompt. It lasts until the reply that the last turn ended
    with, whose digest is `last_reply`, or until a tool call that is yet to run.
    """

    def __init__(self, wake: Wake, last_reply: str | None) -> None:
        self.reply = ""
        self._wake = wake
        self._last_reply = last_reply
        self._message_id = ""
        self._replaying = False
        self.history_ended = False

    async def on_history(self, update: object) -> None:
        """For what comes before the prompt, of which it matters only whether it ends as the last turn did."""
        if isinstance(update, schema.AgentMessageChunk):
            self.history_ended = digest_of(_text_of(update.content)) == self._last_reply
        elif isinstance(update, schema.UserMessageChunk | schema.ToolCallStart):
            self.history_ended = False

    def on_user_message(self, update: schema.UserMessageChunk) -> None:
        if self._last_reply is not None:
            self.reply, self._replaying = "", _text_of(update.content) != self._wake.prompt

    def on_message(self, update: schema.AgentMessageChunk) -> None:
        if not (text := _text_of(update.content)):
            return
        if update.message_id and update.message_id != self._message_id:
            self.reply, self._message_id = "", update.message_id
        if len(self.reply) <= MAX_REPLY:
            self.reply += text
        if self._replaying and digest_of(self.reply) == self._last_reply:
            self.reply, self._replaying = "", False

    def on_tool(self, update: ToolUpdate) -> bool:
        """Whether a new call has begun."""
        begins, finished = isinstance(update, schema.ToolCallStart), update.status in _FINISHED
        if begins:
            said, self.reply = self.reply.strip(), ""  # what it said on the way is not its reply
            self._replaying &= finished
        if self._replaying:
            return False
        if begins:
            if said:
                self._wake.log(said)
            log_tool(self._wake, update.name or update.title or "tool", update.raw_input)
        if finished:
            texts = (_text_of(getattr(each, "content", None)) for each in update.content or ())
            log_output(self._wake, "\n".join(filter(None, texts)) or update.raw_output)
        return begins


def digest_of(reply: str) -> str:
    return hashlib.sha256(reply.strip().encode(errors="replace")).hexdigest()[:16]


def _text_of(content: object) -> str:
    return content.text if isinstance(content, schema.TextContentBlock) else ""
