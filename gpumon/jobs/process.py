"""The wrapped job as a process: started as it would have been without gpumon, and waited for."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpumon.jobs import signals
from gpumon.jobs.outputs import Output, open_outputs

STOPS_WITHIN = 120.0  # a job that runs on for longer has handled the signal
AFTER_TERM = 5.0  # a scheduler ends a job's other tasks at once, but leaves them time enough for a probe


def own_environment() -> dict[bytes, bytes]:
    """As gpumon was given it: Python adds LC_CTYPE to its own."""
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    return {name: value for name, equals, value in (entry.partition(b"=") for entry in entries) if name and equals}


class JobHandle:
    """Create it before any thread, which must inherit the blocked signals."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals.AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would throw the exit status away
        while (spare := os.open(os.devnull, os.O_RDWR)) < 3:
            pass  # holds the place of a closed stream, which the job will find closed too
        os.close(spare)
        # What gpumon was told to ignore, as by nohup, the job ignores too.
        self._stopping = {number for number in signals.STOPPING if signal.getsignal(number) != signal.SIG_IGN}
        self.outputs: list[Output] = []
        self.stopped_at: float | None = None
        self.pid = 0
        self._give_up_at = float("inf")

    def tap_outputs(self) -> None:
        self.outputs = open_outputs()

    def start(self, command: Sequence[str], environment: Mapping[bytes, bytes]) -> None:
        """Raises OSError if there is no such program, or it may not be run."""
        moves = [(os.POSIX_SPAWN_DUP2, each.jobs_end, number) for each in self.outputs for number in each.descriptors]
        ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ

        def spawn(words: Sequence[str]) -> int:
            return os.posix_spawnp(
                words[0],
                list(words),
                environment,
                file_actions=moves,
                setsigmask=self._mask,
                setsigdef=ignored_by_python,
            )

        try:
            self.pid = spawn(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            self.pid = spawn(["/bin/sh", "-c", 'exec "$@"', "sh", *command])  # a script with no #! line
        self._witness = signals.Witness()  # second, so that a signal from before the job began is passed on
        for output in self.outputs:
            output.release()

    def wait(self) -> int:
        """The exit status, or minus the signal that killed it."""
        asked: dict[int, float] = {}
        while not (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            number = signal.sigwait(signals.AWAITED)
            if number == signal.SIGWINCH and [output for output in self.outputs if output.resize()]:
                with contextlib.suppress(OSError):  # it may have asked for the size before it had changed
                    os.killpg(0, number) if os.getpgid(self.pid) == os.getpgrp() else os.kill(self.pid, number)
            elif number in signals.PASSED_ON:
                asked[number] = time.monotonic()
                signals.pass_on(number, self.pid, self._witness)
        status, now = os.waitstatus_to_exitcode(ended[1]), time.monotonic()
        while pending := signal.sigtimedwait(signals.PASSED_ON, 0):
            asked[pending.si_signo] = now - 1
        stops = [when for number, when in asked.items() if number in self._stopping and now - when < STOPS_WITHIN]
        stops += [asked[-status]] if -status in asked else []
        stops += [now - 1] if status in (-signal.SIGINT, -signal.SIGPIPE) else []  # a person, or `| head`
        self.stopped_at = min(stops) - 0.1 if stops else None
        return status

    def is_told_to_stop(self) -> bool:
        """After the job has ended: whether gpumon should now stop waiting for evidence."""
        if told := signal.sigtimedwait(self._stopping, 0):
            grace = 0 if told.si_signo == signal.SIGINT else AFTER_TERM
            self._give_up_at = min(self._give_up_at, time.monotonic() + grace)
        return time.monotonic() >= self._give_up_at
