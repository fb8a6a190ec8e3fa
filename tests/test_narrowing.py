from itertools import combinations

import pytest

from onnxfix.narrowing import fewest


def narrowed(count, needed, **options):
    asked = []

    def holds(items):
        asked.append(items)
        return needed <= set(items)

    return set(fewest(range(count), holds, **options)), len(asked)


@pytest.mark.parametrize("likely", [0, 2])
def test_exactly_the_needed_items_are_found(likely):
    for size in range(1, 8):
        for needed in map(set, combinations(range(7), size)):
            assert narrowed(7, needed, likely=likely)[0] == needed


def test_one_item_takes_a_search_by_halves_and_a_suspect_one_question():
    assert max(narrowed(128, {item})[1] for item in range(128)) == 8
    assert narrowed(128, {0}, likely=1) == ({0}, 1)
