"""A user's own flags, so that an adapter can keep them, and take out those that it must set itself."""

from collections.abc import Collection, Sequence


class Flags:
    """A flag takes one value, unless it is one of `switches`, which take none, or of `lists`, which take several.

    The other words, such as a subcommand or a prompt, are in `words`.
    """

    def __init__(
        self, given: Sequence[str], switches: Collection[str] = (), lists: Collection[str] = ()
    ) -> None:
        self.words: list[str] = []
        self._flags: list[list[str]] = []
        room = 0
        for position, word in enumerate(given):
            if word == "--":
                self.words += given[position + 1 :]
                break
            if word.startswith("-") and word != "-":
                self._flags.append([word])
                room = 0 if "=" in word or word in switches else len(given) if word in lists else 1
            elif room:
                self._flags[-1].append(word)
                room -= 1
            else:
                self.words.append(word)

    def has(self, *names: str) -> bool:
        return any(_name(flag) in names for flag in self._flags)

    def values(self, *names: str) -> list[str]:
        found = (flag for flag in self._flags if _name(flag) in names)
        return [value for first, *rest in found for value in (*first.split("=", 1)[1:], *rest)]

    def take(self, *names: str) -> list[str]:
        """Removes these flags, and returns their values."""
        values = self.values(*names)
        self._flags = [flag for flag in self._flags if _name(flag) not in names]
        return values

    def rest(self) -> list[str]:
        """The flags that are left, as they were written."""
        return [word for flag in self._flags for word in flag]


def _name(flag: Sequence[str]) -> str:
    return flag[0].partition("=")[0]
