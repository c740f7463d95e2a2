"""Follows every log on one thread. Files are held by inode, so a rotated log is still read under its new name."""

import contextlib
import os
import resource
import threading
import time
from collections.abc import Sequence

from gpumon.bugs import bug_report, reporting_bugs
from gpumon.events import Emit, LogState, SourceState
from gpumon.logs.catalog import Catalog
from gpumon.logs.follow import targets
from gpumon.logs.follow.discovery import Discovery
from gpumon.logs.follow.followed import Followed

TICK = 0.1
PATIENCE = 10.0  # a call into a dead network filesystem blocks for as long as it is down
_CLOCK_SLACK = 2.0  # files are stamped by a coarser clock, or by a server's
_SPARE_DESCRIPTORS = 200  # for probes, the history and inotify
WAITING = "waiting for it to appear"
WAITING_FOR_LOGS = "waiting for a log to appear in it"

Inode = tuple[int, int]


class Follower:
    def __init__(self, paths: Sequence[str], catalog: Catalog, emit: Emit) -> None:
        for path in paths:
            targets.check(path)
        self._catalog, self._emit = catalog, emit
        self._targets = dict.fromkeys(paths)
        self._scanned: set[str] = set()
        self._files: dict[Inode, Followed] = {}
        self._renamed: dict[str, Inode] = {}  # by the name it had: a job may write there for days yet
        self._states: dict[str, str | None] = {}
        self._overflowing: bool | None = None
        self._stopped = threading.Event()
        self._reading = (0, "")  # how many paths have been turned to, and the last of them

    def start(self) -> None:
        self._since = time.time() - _CLOCK_SLACK
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        limit = min(hard, max(soft, 2 * targets.MOST_FILES + _SPARE_DESCRIPTORS))
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        self._most_files = min(targets.MOST_FILES, max(limit - _SPARE_DESCRIPTORS, 16) // 2)  # each may be rotated
        self._discovery = Discovery()
        for work in (self._run, self._report_hangs):
            threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def add(self, path: str) -> None:
        if path not in self._targets:
            self._targets = {**self._targets, path: None}
            self._discovery.changed.set()

    def _run(self) -> None:
        scanned_at = scan_cost = 0.0
        while not self._stopped.is_set():
            now = time.monotonic()
            # Scanning a large tree is kept to a tenth of the time after a change, and a hundredth otherwise.
            pause = 10 * scan_cost if self._discovery.changed.is_set() else max(1.0, 100 * scan_cost)
            if now - scanned_at >= min(pause, scan_cost + 30):
                self._discovery.changed.clear()
                with reporting_bugs(self._emit):
                    self._scan()
                scanned_at, scan_cost = now, time.monotonic() - now
            behind = self._poll()
            self._turn_to("")
            time.sleep(0 if behind else TICK)
        self._discovery.stop()
        for file in self._files.values():
            file.tail.close()

    def _turn_to(self, path: str) -> None:
        self._reading = (self._reading[0] + 1, path)

    def _report_hangs(self) -> None:
        before = reported = None
        while not self._stopped.wait(PATIENCE):
            now = self._reading
            if now == before != reported and now[1]:
                problem = f"{now[1]} does not answer, and no log is read until it does"
                self._emit(SourceState(time.monotonic(), "logs", problem, "check its filesystem"))
                reported, self._overflowing = now, None  # so that the next scan says how things stand
            before = now

    def _poll(self) -> bool:
        behind = False
        for inode, file in list(self._files.items()):
            self._turn_to(file.name)
            try:
                abandoned = file.is_abandoned()  # asked first, so that its last words are still read
                file.poll()
            except OSError as error:  # a stale NFS handle, a failing disk: the next scan opens it afresh
                self._files.pop(inode).tail.close()
                self._scanned.clear()
                self._set_state(file.name, error.strerror)
                continue
            except Exception as error:  # a line that trips the reader must not blind it to the rest
                self._emit(bug_report(error))
                file.restart()
                continue
            behind |= file.tail.behind
            if abandoned and not file.tail.behind:
                self._files.pop(inode).tail.close()
        return behind

    def _scan(self) -> None:
        states: dict[str, str | None] = {}
        named: set[Inode] = set()
        overflowing = False
        for target in self._targets:
            self._turn_to(target)
            paths = targets.expand(target, lambda error: states.update({error.filename: error.strerror}))
            if not paths:
                states.setdefault(target, WAITING_FOR_LOGS if os.path.isdir(target) else WAITING)
            for path in paths:
                if len(named) >= self._most_files:
                    overflowing = True
                    break
                self._turn_to(path)
                try:
                    inode = self._open(path, self._since if target in self._scanned else None)
                except OSError as error:
                    states[path] = WAITING if isinstance(error, FileNotFoundError) else error.strerror
                    continue
                if inode not in named:
                    named.add(inode)
                    states[path] = self._files[inode].problem
            self._scanned.add(target)
        self._retire(named)
        self._publish(states, overflowing)
        self._watch_folders()

    def _open(self, path: str, watching_since: float | None) -> Inode:
        status = os.stat(path)
        inode = status.st_dev, status.st_ino
        if inode not in self._files:
            self._files[inode] = Followed(path, self._catalog, self._emit, watching_since)
        elif self._files[inode].on_network:
            os.close(os.open(path, os.O_RDONLY))  # NFS refreshes its cached size only on an open
        return inode

    def _retire(self, named: set[Inode]) -> None:
        """Of the files that have lost their name, keep the last one for each name."""
        for inode in self._files.keys() - named - set(self._renamed.values()):
            name = self._files[inode].name
            older = self._renamed.get(name)
            if older and older not in named and older in self._files:
                self._files.pop(older).tail.close()
            self._renamed[name] = inode
        self._renamed = {name: inode for name, inode in self._renamed.items() if inode in self._files.keys() - named}

    def _publish(self, states: dict[str, str | None], overflowing: bool) -> None:
        for path in self._states.keys() - states.keys():
            del self._states[path]
            self._emit(LogState(time.monotonic(), path, gone=True))
        for path, problem in states.items():
            self._set_state(path, problem)
        if overflowing != self._overflowing:
            self._overflowing = overflowing
            problem = f"following only the first {self._most_files} files" if overflowing else None
            self._emit(
                SourceState(
                    time.monotonic(), "logs", problem, "name fewer logs, or raise ulimit -n" if problem else None
                )
            )

    def _set_state(self, path: str, problem: str | None) -> None:
        if self._states.get(path, "") != problem:
            self._states[path] = problem
            self._emit(LogState(time.monotonic(), path, problem))

    def _watch_folders(self) -> None:
        folders = set()
        for target in self._targets:
            with contextlib.suppress(OSError):
                folder = targets.folder_to_watch(target)
                folders.add((folder, os.stat(folder).st_ino))
        self._discovery.watch(folders)
