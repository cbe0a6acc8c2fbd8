"""What is an owner's, among the queues and alerts that carry no owner of their own."""

import re
from collections.abc import Mapping, Set
from functools import cached_property

from attrs import frozen

from ..state import waits
from ..state.accounts import OWNER, SERIES

_QUOTED = re.compile(r'"([^"]+)"')


@frozen(kw_only=True, slots=False)
class Belongings:
    owner: str
    series: Mapping[str, str]  # their names, by id
    accounts: Set[str]  # the scopes of its series and of their ancestors
    sessions: Set[str]  # that are its alone
    shared_sessions: Set[str]

    def is_subject_of(self, topic: str) -> bool:
        """For a queue's cause or an alert's topic, which are a kind and a subject."""
        if topic.startswith(waits.SESSION):
            return topic.removeprefix(waits.SESSION) in self.sessions
        if topic.startswith(OWNER):
            return topic == OWNER + self.owner
        subject = topic.partition(":")[2].partition("\t")[0]
        if subject.startswith((OWNER, SERIES)):
            return subject == OWNER + self.owner or subject in self.accounts
        return subject.rpartition(":")[2] in self.series

    def redacted(self, text: str, mark: str) -> str:
        """With `mark` in place of the owner's name, its sessions', and its series' where they are in quotes."""
        text = _QUOTED.sub(lambda found: mark if found[1] in self._series_names else found[0], text)
        return self._names.sub(lambda _: mark, text)

    @cached_property
    def _series_names(self) -> Set[str]:
        return set(self.series.values())

    @cached_property
    def _names(self) -> re.Pattern[str]:
        """Whole names only: `user-1` is not in `user-10` or `user-1.b`."""
        names = sorted({self.owner, *self.sessions}, key=len, reverse=True)
        return re.compile(rf"(?<![\w@.-])(?:{'|'.join(map(re.escape, names))})(?![@.-]?\w)")
