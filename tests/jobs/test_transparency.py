"""Under `gpumon run`, a job must not be able to tell the difference, whatever becomes of gpumon."""

import contextlib
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.running import is_running, run
from tests.standins import driver as standin
from tests.terminal import Terminal, gpumon
from tests.waiting import eventually

pytestmark = pytest.mark.usefixtures("driver")

COUNTS_SIGNALS = """
import signal, sys
awaited = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)  # a handler could run inside a print, or not until input returns
print("ready", flush=True)
signal.sigwait(awaited)
print("got it", flush=True)
input()
print("count", 1 + len(awaited & signal.sigpending()))
"""


def wrapped(*command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(gpumon("run", "--", *command), start_new_session=True, **pipes | options)


def test_every_byte_gets_through_and_gpumon_adds_none():
    data = random.Random(1).randbytes(5_000_000)
    script = "import sys; d = sys.stdin.buffer.read(); sys.stdout.buffer.write(d); sys.stderr.buffer.write(d[::-1])"
    result = run("run", "--", sys.executable, "-c", script, input=data, text=False)
    assert (result.returncode, result.stdout == data, result.stderr == data[::-1]) == (0, True, True)


def test_stdout_and_stderr_keep_their_order_in_one_file(tmp_path):
    with (tmp_path / "out").open("w") as out:
        script = "for i in $(seq 300); do echo $i; echo e$i >&2; done"
        run("run", "--", "sh", "-c", script, capture_output=False, stdout=out, stderr=out)
    assert (tmp_path / "out").read_text() == "".join(f"{i}\ne{i}\n" for i in range(1, 301))


def test_the_job_inherits_what_it_would_have(tmp_path):
    masks = "grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c18-"  # the higher signals are the C library's own
    script = f"env | sort; {masks}; ulimit -n; ls /proc/self/fd"
    with (tmp_path / "extra").open("w") as extra:
        options = {
            "env": {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))},
            "pass_fds": [extra.fileno()],
            "preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
        }
        bare = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True, **options)
        assert run("run", "--", "sh", "-c", script, **options).stdout == bare.stdout


@pytest.mark.parametrize(("script", "status"), [("exit 42", 42), ("kill -SEGV $$", -11), ("kill -KILL $$", -9)])
def test_the_exit_status_is_the_jobs(script, status):
    result = run("run", "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (status, "")


def test_what_cannot_be_run_gets_the_shells_statuses(tmp_path):
    script = tmp_path / "script"
    script.write_text("echo ran $1\n")
    assert run("run", "--", "no-such-program").returncode == 127
    assert run("run", "--", script).returncode == 126
    script.chmod(0o755)
    assert run("run", script, "--report").stdout == "ran --report\n"


def to_group_with_a_slow_witness(group, number):
    witness = psutil.Process(witness_of(psutil.Process(group)))
    witness.suspend()
    eventually(lambda: witness.status() == psutil.STATUS_STOPPED)
    os.killpg(group, number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, to_group_with_a_slow_witness])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_arrives_exactly_once(send, number):
    with wrapped(sys.executable, "-c", COUNTS_SIGNALS, int(number), text=True) as process:
        assert process.stdout.readline() == "ready\n"
        first = eventually(lambda: witness_of(process))
        send(process.pid, number)
        assert process.stdout.readline() == "got it\n"
        eventually(lambda: not psutil.pid_exists(first))  # gpumon has made up its mind
        assert process.communicate("\n") == ("count 1\n", "")
    assert process.returncode == 0


def witness_of(process):
    for child in psutil.Process(process.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):  # the signal ends the witness, perhaps just as it is listed
            if child.name() == "cat":
                return child.pid
    return None


def test_a_job_that_is_told_to_end_is_no_incident():
    with wrapped("sh", "-c", "echo ready; exec sleep 100") as process:
        process.stdout.readline()
        process.terminate()
        assert process.communicate() == (b"", b"")
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_job_carries_on_whatever_becomes_of_gpumon(fate):
    with wrapped("sh", "-c", "echo ready; read go; head -c 40000000 /dev/zero") as process:
        process.stdout.readline()
        children = psutil.Process(process.pid).children()
        process.send_signal(fate)
        os.write(process.stdin.fileno(), b"\n")
        assert len(process.stdout.read(40_000_000)) == 40_000_000
        process.kill()
    eventually(lambda: not any(map(is_running, children)))


def test_a_process_left_running_keeps_its_output_and_does_not_hold_gpumon(tmp_path):
    with wrapped("sh", "-c", f"(until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo late) & echo early") as process:
        assert process.wait(30) == 0
        (tmp_path / "go").touch()
        assert process.stdout.read() == b"early\nlate\n"


def test_a_reader_that_leaves_ends_the_job_with_sigpipe():
    with wrapped("yes") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)


@pytest.mark.parametrize("errors", [subprocess.PIPE, subprocess.STDOUT])
def test_nor_is_that_an_incident_where_python_makes_it_an_exception(errors):
    with wrapped(sys.executable, "-c", "while True: print('step', flush=True)", stderr=errors) as process:
        process.stdout.close()
        assert process.wait() in (1, 120)
    assert run("incidents", "--ids").stdout == ""


def test_a_hang_up_under_nohup_hides_no_later_crash():
    script = "print('ready', flush=True); input(); {}['rate']"
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with wrapped(sys.executable, "-c", script, **ignoring) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGHUP)
        assert b"CONFIRMED CODE" in process.communicate(b"\n")[1]


def test_a_full_disk_or_a_closed_stdout_does_not_stop_the_job():
    with open("/dev/full", "w") as full:
        assert run("run", "--", "seq", "1000000", capture_output=False, stdout=full).returncode == 0
    assert run("run", "--", "sh", "-c", "echo alive >&2", preexec_fn=lambda: os.close(1)).stderr == "alive\n"


@pytest.mark.parametrize("broken", ["settings.toml", "signatures.toml", "state", "driver", "report"])
def test_nothing_wrong_with_gpumon_keeps_the_job_from_running(driver, broken):
    config = Path(os.environ["GPUMON_CONFIG_DIR"])
    config.mkdir()
    (config / broken).write_text("not = valid = toml")
    if broken == "state":
        Path(os.environ["GPUMON_STATE_DIR"]).touch()
    if broken == "driver":
        driver.set_system(init=standin.HANG)
    report = config / broken / "x" if broken == "report" else os.devnull
    result = run("run", "--report", report, "--", "sh", "-c", "echo ran; exit 5")
    assert (result.returncode, result.stdout) == (5, "ran\n")
    assert {"state": "GPUMON_STATE_DIR", "driver": "NVML"}.get(broken, broken) in result.stderr


def test_on_a_terminal_the_job_has_one_with_its_size_and_its_keys():
    script = """
import os, signal, sys, time
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"now %d wide\\n" % os.get_terminal_size(1).columns))
print("\\x1b[31mtty", *map(os.isatty, (0, 1, 2)), os.get_terminal_size(1).columns, end="\\r\\x1b[0m\\n")
print("hello", input())
try:
    print("waiting", flush=True); time.sleep(100)
except KeyboardInterrupt:
    time.sleep(0.5); print("saved"); sys.exit(3)
"""
    with Terminal(gpumon("run", "--", sys.executable, "-c", script), size=(90, 30)) as terminal:
        terminal.wait_for("tty True True True 90")
        terminal.resize(70, 30)
        terminal.wait_for("now 70 wide")
        terminal.press("ada", "enter")
        terminal.wait_for("hello ada", "waiting")
        terminal.press("ctrl+c")
        assert terminal.wait_for_exit() == 3
        assert terminal.output.startswith(b"\x1b[31mtty True True True 90\r\x1b[0m\r\n")
        assert terminal.output.endswith(b"saved\r\n")


def test_a_hang_up_reaches_the_job():
    with Terminal(gpumon("run", "--", "sh", "-c", "echo ready; exec sleep 100")) as terminal:
        terminal.wait_for("ready")
        terminal.hang_up()
        assert terminal.wait_for_exit() == -signal.SIGHUP
