"""What a log tells as a whole, gathered line by line: its release, its clues, and the plugins that it made."""

from __future__ import annotations

import functools
import re

from ..targets.records import read_toml
from .meaning import DATA
from .release import RELEASE_SIGNS, possible_releases

_PLUGIN_CREATED = re.compile(r"Successfully created plugin: (\w+)")
_MAX_PLUGINS = 1000


class Survey:
    def __init__(self) -> None:
        self.clues: set[str] = set()
        self.plugins: set[str] = set()
        self._unseen_signs = list(RELEASE_SIGNS)
        self._release_lines: list[str] = []

    def notice(self, line: str) -> None:
        for name, pattern in _clue_patterns():
            if name not in self.clues and pattern.search(line):
                self.clues.add(name)
        if (match := _PLUGIN_CREATED.search(line)) and len(self.plugins) < _MAX_PLUGINS:
            self.plugins.add(match[1])
        unseen = [sign for sign in self._unseen_signs if not sign.search(line)]
        if len(unseen) < len(self._unseen_signs):
            self._unseen_signs = unseen
            self._release_lines.append(line)

    @property
    def releases(self) -> tuple[str, ...]:
        return possible_releases("\n".join(self._release_lines))


@functools.cache
def _clue_patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(name, re.compile(each)) for name, patterns in read_toml(DATA / "clues.toml").items() for each in patterns]
