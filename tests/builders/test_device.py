"""--build-on, against a real sshd on loopback. Keys and settings are the tests' own: ~/.ssh is never read."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import onnxfix
from onnxfix import OnnxfixError
from onnxfix.builders import find_builder, installed_release
from onnxfix.builders.ssh import connect
from onnxfix.settings import Settings
from tests import support

from .models import build_for, description, doubling, has_ended, wait_until

SSH = shutil.which("ssh")
SSHD = shutil.which("sshd", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
pytestmark = pytest.mark.skipif(not (SSH and SSHD), reason="OpenSSH's client and server are not installed")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    return folder


@pytest.fixture
def device(keys, tmp_path, monkeypatch):
    """The host `board`, whose login folder is `home` and whose login prints a greeting."""
    if os.geteuid() == 0 and Path("/run").is_dir():
        Path("/run/sshd").mkdir(0o755, exist_ok=True)  # root's sshd needs it, and only its service makes it
    home = tmp_path / "home"
    home.mkdir()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\n"
        f"PidFile {tmp_path}/sshd.pid\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n"
        f'SetEnv HOME={home}\nForceCommand cd {home} && printf Welcome && eval "$SSH_ORIGINAL_COMMAND"\n'
    )
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {keys}/user\nIdentitiesOnly yes\n"
        f"IdentityAgent none\nUserKnownHostsFile {tmp_path}/known_hosts\nBatchMode yes\n"
    )
    client = tmp_path / "client/ssh"
    client.parent.mkdir()
    client.write_text(f'#!/bin/sh\nexec {shlex.join([SSH, "-F", str(tmp_path / "ssh_config")])} "$@"\n')
    client.chmod(0o755)
    monkeypatch.setenv("PATH", str(client.parent), prepend=os.pathsep)
    log = tmp_path / "sshd.log"
    server = subprocess.Popen([SSHD, "-D", "-f", tmp_path / "sshd_config", "-E", log])
    try:
        wait_until(lambda: server.poll() is not None or (tmp_path / "sshd.pid").exists())
        assert server.poll() is None, log.read_text()
        yield SimpleNamespace(home=home, server=server, log=log)
    finally:
        connect("board").close()
        connect.cache_clear()
        server.terminate()
        server.wait()


def test_build_and_run_with_spaces_and_quotes_in_every_name(device, trtexec, tmp_path):
    trtexec("7.1.3", "usual")
    model = doubling(tmp_path / """it's "my" $(model); ü.onnx""", ["N", 3], name="in put:0", data="da ta/t'wo.bin")
    engine = tmp_path / "an 'engine'"
    assert installed_release(Settings(build_on="board")) == "7.1"
    result = build_for("7.1", model, build_on="board", save_engine=engine)
    assert (result.status, result.builder, result.by_target) == ("built", "trtexec on board", True), result.message
    assert result.comparison.ok and "&&&& PASSED" in result.log and "Welcome" not in result.log
    assert engine.read_text().startswith('{"inputs"') and engine.stat().st_size == result.engine_bytes
    assert not list(device.home.iterdir())
    assert device.log.read_text().count("Accepted publickey") == 1


def test_a_temporary_folder_whose_path_is_too_long_for_a_socket(device, trtexec, tmp_path, monkeypatch):
    trtexec("8.2.1", "usual")
    folder = tmp_path / ("long" * 25)
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert installed_release(Settings(build_on="board")) == "8.2.1"


def test_trtexec_is_named_by_a_path_or_a_wrapper_there(device, trtexec):
    trtexec("8.2.1", "home/Tensor RT")
    for given in ("~/Tensor RT/trtexec", "env A=b './Tensor RT/trtexec'"):
        assert installed_release(Settings(build_on="board", trtexec=given)) == "8.2.1"


def test_a_crash_there_is_not_a_lost_connection(device, trtexec, tmp_path):
    trtexec("8.2.1")
    result = build_for("8.2", doubling(tmp_path / "m.onnx", build={"signal": signal.SIGKILL}), build_on="board")
    assert result.status == "crashed" and "SIGKILL" in result.message


def test_a_timeout_stops_the_build_there(device, trtexec, tmp_path):
    trtexec("8.2.1")
    pid_file = tmp_path / "pid"
    result = build_for(
        "8.2", doubling(tmp_path / "m.onnx", build={"pid_file": str(pid_file)}), build_on="board", timeout=3
    )
    assert result.status == "timeout" and "&&&& RUNNING" in result.log
    wait_until(lambda: has_ended(pid_file))
    assert not list(device.home.iterdir())


def test_a_dropped_connection(device, trtexec, tmp_path):
    trtexec("8.2.1")
    pid_file, engine = tmp_path / "pid", tmp_path / "m.engine"
    engine.write_text("the last good engine")

    def drop():
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        connect("board").close()

    thread = threading.Thread(target=drop)
    thread.start()
    model = doubling(tmp_path / "m.onnx", build={"pid_file": str(pid_file)})
    result = build_for("8.2", model, build_on="board", save_engine=engine)
    thread.join()
    assert result.status == "unreachable" and result.message.startswith("board: ") and not result.ok
    assert engine.read_text() == "the last good engine"
    wait_until(lambda: has_ended(pid_file))


def test_a_folder_there_that_takes_no_more_files_is_an_error(device, trtexec, tmp_path):
    script = Path(trtexec("8.2.1"))
    block = 'for a; do case $a in --saveEngine=*) mkdir -p "$(dirname "${a#*=}")/probe0/x";; esac; done\nexec'
    script.write_text(script.read_text().replace("exec", block, 1))
    with pytest.raises(OnnxfixError, match="Cannot write in the login folder on board: tar: probe0"):
        build_for("8.2", doubling(tmp_path / "m.onnx"), build_on="board")
    assert not list(device.home.iterdir())


def test_a_device_without_trtexec(device):
    with pytest.raises(OnnxfixError, match=r"no working trtexec on board.*--trtexec"):
        find_builder(None, Settings(build_on="board"))


def test_a_device_that_is_switched_off(device):
    device.server.terminate()
    device.server.wait()
    with pytest.raises(OnnxfixError, match=r"Cannot reach board: .*Connection refused"):
        find_builder(None, Settings(build_on="board"))


def test_reduce_and_the_search_on_the_device(device, trtexec, tmp_path):
    trtexec("8.2.1", "usual")
    proto = support.model("(float[1,3] x) => (float[1,3] y) { a = Sin(x) b = Sub(a, a) y = Sum(x, x, b) }")
    proto.doc_string = description([1, 3], refuses="Sum")
    reduction = onnxfix.reduce(proto, tmp_path / "part.onnx", build_on="board")
    assert reduction.operators == ("Sum",) and "--build-on board" in reduction.command
    result = onnxfix.repair(proto, tmp_path / "out.onnx", build_on="board")
    assert result.ok and result.workaround.found and "Loaded the timings" in result.build.log
    assert not list(device.home.iterdir())
    assert device.log.read_text().count("Accepted publickey") == 1
