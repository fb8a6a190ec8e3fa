import faulthandler
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from onnxfix import cleanup, scratch

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals")


def test_handlers_are_given_back():
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyError), cleanup.unwind_on_signals():
        outer = signal.getsignal(signal.SIGTERM)
        with cleanup.unwind_on_signals():
            pass
        assert signal.getsignal(signal.SIGTERM) is outer is not before
        raise KeyError
    assert signal.getsignal(signal.SIGTERM) is before


def test_a_handler_of_native_code_is_left_alone():
    faulthandler.register(signal.SIGTERM, file=sys.__stderr__)
    try:
        with cleanup.unwind_on_signals():
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    finally:
        faulthandler.unregister(signal.SIGTERM)


def test_a_second_signal_does_not_cut_the_clean_up_short():
    script = """
import signal
from onnxfix.cleanup import unwind_on_signals
with unwind_on_signals():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("cleaned", flush=True)
print("went on")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGTERM, "cleaned\n", "")


def test_a_fork_of_the_caller_leaves_the_clean_up_to_its_parent():
    script = """
import os, signal
from onnxfix import cleanup, scratch
with cleanup.unwind_on_signals(), scratch.folder() as folder:
    if os.fork() == 0:
        signal.raise_signal(signal.SIGTERM)
    print(os.waitstatus_to_exitcode(os.wait()[1]), folder.exists())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "-15 True\n"


def test_an_interrupted_clean_up_is_finished_by_its_script(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    parent = tmp_path / "it's $(here)"
    parent.mkdir()
    monkeypatch.setattr(scratch.shutil, "rmtree", interrupt)
    with pytest.raises(KeyboardInterrupt), scratch.folder(parent) as folder:
        (folder / "draft").touch()
    assert not list(parent.iterdir())


AT_THE_WORST_MOMENT = """
import signal, subprocess, tempfile, time
from onnxfix import child, cleanup, scratch
from onnxfix.builders import machine, ssh

def then_signal(create):
    def created(*args, **keywords):
        thing = create(*args, **keywords)
        if not made:
            made.append(thing)
            signal.raise_signal({number})
        return thing
    return created

def no_server(*_):
    raise child.server.Unavailable

made = []
child.call.run_on_server = no_server
signal.signal(signal.SIGINT, signal.default_int_handler)
{create} = then_signal({create})
with cleanup.unwind_on_signals():
    try:
        {use}
    except (KeyboardInterrupt, cleanup.Terminated):
        print({show}, flush=True)
"""


def interrupted(create, use, number, show):
    script = AT_THE_WORST_MOMENT.format(create=create, use=use, number=int(number), show=show)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0 if number == signal.SIGINT else -number, "")
    return done.stdout.strip()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "use",
    [
        "machine.Local().run(['sleep', '20'], 60)",
        "child.run_in_child(time.sleep, 20, timeout=60)",
        "with cleanup.cleaning_up(lambda: None, 'true'): pass",
    ],
)
def test_a_signal_just_as_a_program_starts_ends_it(use, number):
    assert interrupted("subprocess.Popen", use, number, show="made[0].poll() is not None") == "True"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("use", ["with scratch.folder(): pass", "ssh.Device('board')"])
def test_a_signal_just_as_a_folder_is_made_removes_it(use, number):
    folder = Path(interrupted("tempfile.mkdtemp", use, number, show="made[0]"))
    assert folder.name.startswith("onnxfix-")
    assert not folder.exists()


def test_held_signals_get_their_handlers_back():
    with cleanup.unwind_on_signals():
        before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        with pytest.raises(KeyError), cleanup.holding_signals():
            raise KeyError
        assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
