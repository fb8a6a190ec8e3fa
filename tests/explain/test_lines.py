"""Prefixes, typography and size: none may hide an error."""

import json
import re
import tracemalloc

import pytest

from onnxfix.explain import explain
from onnxfix.logs.diagnose import diagnose

from . import logs

PREFIXES = [
    "detector-1  | ",
    "detector-1  | 2025-03-04T10:00:00.123456789Z ",
    "2025-03-04T10:00:00.123456789+01:00 stderr F ",
    "#12 34.56 ",
    "Mar 04 10:00:00 orin python3[812]: ",
    "Mar  4 10:00:00 orin detector.sh[812]: ",
    "2025-03-04T10:00:00+0100 orin python3[812]: ",
    "[pod/detector-5d9/main] ",
    "[detector_node-1] ",
    "[rank0]: ",
    "(Worker pid=812) ",
]
ERROR = "[E] [TRT] Error Code 4: Internal Error (a: Tensor volume exceeds (2^31)-1)"


def each_line(change, log):
    return "".join(f"{change(line)}\n" for line in log.splitlines())


def as_a_forum_shows_it(log):
    curled = re.sub(r'"([^"\n]*)"', "\u201c\\1\u201d", log).replace("'", "\u2019")
    return curled.replace("---", "\u2014").replace("--", "\u2013").replace("->", "\u2192").replace("...", "\u2026")


@pytest.mark.parametrize("log", logs.ALL)
@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_changes_nothing(log, prefix):
    plain, prefixed = explain(log), explain(each_line(lambda line: prefix + line, log))
    assert (prefixed.causes, prefixed.harmless, prefixed.unknown) == (plain.causes, plain.harmless, [])


@pytest.mark.parametrize("log", logs.ALL)
@pytest.mark.parametrize(
    "paste",
    [
        as_a_forum_shows_it,
        lambda log: log.replace("&", "&amp;").replace(">", "&gt;").replace('"', "&quot;"),
        lambda log: each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"}, separators=",:"), log),
    ],
)
def test_typography_and_escapes_change_nothing(log, paste):
    assert explain(paste(log)).causes == explain(log).causes


@pytest.mark.parametrize(
    ("prefix", "is_error"),
    [
        ("[2025-03-04 10:00:00.123] [mmdeploy] [error] [trt_net.cpp:28] ", True),
        ("[2025-03-04 10:00:00.123] [mmdeploy] [warning] ", False),
        ("E0304 10:00:00.123456 1 logging.cc:43] ", True),
        ("W0304 10:00:00.123456 1 logging.cc:46] ", False),
        ("2025-03-04 10:00:00.1 [E:onnxruntime:Default, provider.h:51 log] [2025-03-04 09:00:00   ERROR] ", True),
        ("2025-03-04 10:00:00,123 - app - INFO - [TRT] [E] ", True),
        ("<some+logger@7> [TRT] [E] ", True),
        ("ERROR: [TRT] [W] ", False),
    ],
)
def test_the_level_is_read_from_other_loggers(prefix, is_error):
    assert [cause.error for cause in explain(f"{prefix}odd").unknown] == ["odd"] * is_error


def test_a_log_that_lost_its_line_breaks():
    stamp = "[03/04/2025-10:00:00]"
    explanation = explain(f"{stamp} [W] generated with INT64 weights {stamp} {ERROR} {stamp} [E] Engine set up failed")
    assert (len(explanation.causes), len(explanation.harmless), len(explanation.consequences)) == (1, 1, 1)


def test_an_error_that_was_wrapped_is_read_whole():
    explanation = explain("[E] Error Code 4: Internal Error (a: Tensor volume\nexceeds 2G\n)\n[E] odd")
    assert explanation.causes[0].error.endswith("volume exceeds 2G )") and explanation.consequences == ["odd"]


def letters(number):
    return "".join("ghijklmnop"[int(digit)] for digit in str(number))


def test_the_last_error_is_found_behind_a_flood_of_others():
    flood = [f"[E] layer {letters(number)} is odd" for number in range(1500)]
    assert "more elements" in explain([*flood, ERROR]).causes[0].reason


def test_each_of_many_refused_nodes_is_told():
    refusal = "[E] While parsing node number {} [Det]:\n[E] ERROR: a.cpp:1 In function checkDet:\n[8] false\n"
    assert len(explain("".join(map(refusal.format, range(100)))).causes) == 100


@pytest.mark.parametrize("tag", ["[V] [TRT]", "[TRT]   ", "[W] [TRT]", "[E] [TRT]"])
def test_memory_does_not_grow_with_the_log(tag):
    def peak(count):
        lines = (f"{tag} Tactic: {number:#x} Time: 0.{number}" if number else ERROR for number in range(count, -1, -1))
        tracemalloc.start()
        try:
            assert diagnose(lines).problems[-1].blames == "sizes"
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    diagnose(ERROR)  # reads the tables
    assert peak(40_000) < peak(2000) + 200_000
