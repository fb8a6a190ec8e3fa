"""Find the few items of many that something depends on, where each question costs a build."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


class OutOfBuilds(Exception):
    """`--max-builds` is used up. Whoever asks the questions has kept the best answer so far."""


def fewest(
    items: Sequence[Item],
    holds: Callable[[list[Item]], bool],
    *,
    likely: int = 0,
    reorder: Callable[[list[Item], list[Item]], list[Item]] | None = None,
) -> list[Item]:
    """The items without which `holds` is false. It is known to be true of them all, and false of none.

    The last item of the shortest prefix that will do is needed. Then the same is asked of the items before it.
    `likely` is how many of the first items are suspects. `reorder` gets the needed items and the rest, and puts the
    likeliest of the rest first.
    """
    needed: list[Item] = []
    rest = list(items)

    def will_do(count: int) -> bool:
        return holds([*needed, *rest[:count]])

    while rest:
        if not needed:
            count = _gallop(will_do, 1, len(rest), likely) if likely else _bisect(will_do, 1, len(rest))
        elif len(needed) > 1 and not will_do(len(rest) - 1):  # where two are needed, often all that is left is
            count = len(rest)
        else:
            count = _gallop(will_do, 0, len(rest) - (len(needed) > 1), 0)
        if count == 0:
            break
        needed.append(rest[count - 1])
        rest = reorder(needed, rest[: count - 1]) if reorder else rest[: count - 1]
    return needed


def _bisect(will_do: Callable[[int], bool], least: int, enough: int) -> int:
    """The lowest count that will do, from `least` up to one that is known to be `enough`."""
    while least < enough:
        middle = (least + enough) // 2
        if will_do(middle):
            enough = middle
        else:
            least = middle + 1
    return enough


def _gallop(will_do: Callable[[int], bool], least: int, enough: int, guess: int) -> int:
    """As `_bisect`, for a count that is likely to be low: it doubles the guess until that will do."""
    while guess < enough:
        if will_do(guess):
            return _bisect(will_do, least, guess)
        least, guess = guess + 1, max(2 * guess, 1)
    return _bisect(will_do, least, enough)
