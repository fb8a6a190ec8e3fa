import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from onnxfix import child
from onnxfix.child import ChildFailed, run_in_child


@pytest.fixture(params=["fork", "spawn"])
def either_way(request, monkeypatch):
    if request.param == "spawn":
        monkeypatch.setattr(child, "_can_fork", lambda: False)


def abort_with_a_last_word():
    os.write(2, b"noise\nassertion failed\n")
    os.abort()


def square_in_child(number):
    return run_in_child(pow, number, 2, timeout=60)


def test_a_large_result_comes_back(either_way):
    assert run_in_child(bytes, 1 << 22, timeout=60) == bytes(1 << 22)


def test_output_stays_off_the_terminal(either_way, capfd):
    run_in_child(print, "noise", timeout=60)
    run_in_child(os.write, 2, b"noise", timeout=60)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "text"),
    [
        ((int, "x"), "ValueError: invalid literal"),
        ((os.abort,), "crashed with SIGABRT"),
        ((os._exit, 0), "exited with status 0"),
        ((memoryview, b""), "TypeError: cannot pickle"),
    ],
)
def test_failures_are_described(either_way, call, text):
    with pytest.raises(ChildFailed, match=text) as caught:
        run_in_child(*call, timeout=60)
    assert not caught.value.timed_out


def test_a_crash_quotes_the_last_line_of_output():
    with pytest.raises(ChildFailed, match=r"SIGABRT: assertion failed$"):
        run_in_child(abort_with_a_last_word, timeout=60)


def test_a_hang_is_ended(either_way):
    with pytest.raises(ChildFailed, match="timed out") as caught:
        run_in_child(time.sleep, 600, timeout=0.2)
    assert caught.value.timed_out


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_from_a_pool_of_processes_or_threads():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(square_in_child, [2, 3]) == [4, 9]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(square_in_child, [2, 3])) == [4, 9]


@pytest.mark.parametrize("forks", [True, False])
def test_an_unguarded_script_runs_once(tmp_path, forks):
    script = tmp_path / "train.py"
    script.write_text(
        f"import atexit; from onnxfix import child; child._can_fork = lambda: {forks}\n"
        "print('training'); atexit.register(print, 'done'); print(child.run_in_child(abs, -1, timeout=60))"
    )
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["training", "1", "done"]
