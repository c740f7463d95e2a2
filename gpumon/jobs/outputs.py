"""The job's stdout and stderr: each goes through a relay to where it was going, and gpumon reads a copy."""

import contextlib
import fcntl
import os
import select
import selectors
import signal
import socket
import sys
import termios
import tty
from collections.abc import Iterator
from pathlib import Path

_LONGEST_HELD = 64 << 10
_RELAY = str(Path(__file__).with_name("relay_child.py"))


class Output:
    """One destination. Where stdout and stderr share one they share a relay too, which keeps their order."""

    def __init__(self, descriptors: tuple[int, ...]) -> None:
        self.descriptors = descriptors
        self._is_terminal = os.isatty(descriptors[0])
        source, self.jobs_end = _terminal_like(descriptors[0]) if self._is_terminal else os.pipe()
        self.copy, relays_end = socket.socketpair()
        self.resize()
        moves = [(os.POSIX_SPAWN_DUP2, *move) for move in ((descriptors[0], 1), (source, 0), (relays_end.fileno(), 3))]
        others = [(os.POSIX_SPAWN_CLOSE, each) for each in (2, *_inherited()) if each not in (0, 1, 3)]
        with relays_end, open(source, "rb"):
            command = [sys.executable, "-I", "-S", _RELAY]
            os.posix_spawn(
                command[0], command, os.environ, file_actions=moves + others, setsigmask=signal.valid_signals()
            )

    def resize(self) -> bool:
        """Whether the job's terminal had to change size to match the real one."""
        with contextlib.suppress(termios.error):
            if self._is_terminal and (size := termios.tcgetwinsize(self.descriptors[0])) != termios.tcgetwinsize(
                self.jobs_end
            ):
                termios.tcsetwinsize(self.jobs_end, size)
                return True
        return False

    def release(self) -> None:
        """The job has its end now. gpumon keeps a terminal's, to resize it."""
        if not self._is_terminal:
            os.close(self.jobs_end)

    def has_lost_its_reader(self) -> bool:
        destination = select.poll()
        destination.register(self.descriptors[0], select.POLLERR)
        return not self._is_terminal and bool(destination.poll(0))

    def drain(self) -> None:
        with contextlib.suppress(OSError):
            self.copy.shutdown(socket.SHUT_WR)

    def is_drained(self, timeout: float) -> bool:
        """Throws away what nobody has read of the copy."""
        self.copy.settimeout(timeout)
        try:
            return not self.copy.recv(1 << 20)
        except OSError as error:
            return not isinstance(error, TimeoutError)


def open_outputs() -> list[Output]:
    """One that was closed when gpumon started stays closed for the job."""
    descriptors = tuple(number for number, stream in ((1, sys.__stdout__), (2, sys.__stderr__)) if stream)
    if len(descriptors) == 2 and _share_a_destination():
        return [Output(descriptors)]
    return [Output((number,)) for number in descriptors]


def _share_a_destination() -> bool:
    writable = all(fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY for number in (1, 2))
    return writable and os.path.sameopenfile(1, 2)


def _terminal_like(real: int) -> tuple[int, int]:
    """The job sees a terminal, so it keeps its colours and progress bars. Its stdin is still the real one."""
    source, jobs_end = os.openpty()
    settings = termios.tcgetattr(real)
    settings[tty.OFLAG] &= ~termios.OPOST  # the real terminal will do that
    termios.tcsetattr(jobs_end, termios.TCSANOW, settings)
    return source, jobs_end


def _inherited() -> Iterator[int]:
    """Such as MPI's or make's: held by a relay, they would outlive the job."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.get_inheritable(int(name)):
                yield int(name)


def interleaved(outputs: list[Output]) -> Iterator[bytes]:
    """The copies as one log, in whole lines, until every relay has been drained."""
    held = {output.copy: b"" for output in outputs}
    with selectors.DefaultSelector() as selector:
        for copy in held:
            selector.register(copy, selectors.EVENT_READ, copy)
        while selector.get_map():
            for key, _ in selector.select():
                data = b""
                with contextlib.suppress(ConnectionError):
                    data = key.data.recv(1 << 20)
                text = held[key.data] + data
                cut = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
                if not data:
                    selector.unregister(key.data)
                    text += b"\n" * (cut < len(text))
                if not data or len(text) - cut > _LONGEST_HELD or len(outputs) == 1:
                    cut = len(text)
                held[key.data] = text[cut:]
                if cut:
                    yield text[:cut]
