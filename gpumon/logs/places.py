"""Where in the user's code a failure happened, and how the job was started."""

import re
from itertools import islice

from gpumon.logs.failures import Failure
from gpumon.logs.findings import Finding, Reading
from gpumon.logs.patterns import compiled
from gpumon.logs.traces import Trace
from gpumon.model import Location

_SOURCE = r"(?:cuh?|cc|cpp|cxx|c|hh|hpp|h|H|[fF]90|py|jl|rs|inl)"
_FILE = rf"(?<![\w./\\~+@-])(?P<file>(?:[A-Za-z]:)?[\w./\\~+-]+\.{_SOURCE})"  # after @, Pluto lists libraries' frames
_NAMED_PLACES = (
    rf"{_FILE}['\"]?(?::|\(|,? (?:at |in |on )?[Ll]ine:? |, | (?=\d+$))(?P<line>\d{{1,9}})\b",
    rf"\b[Ll]ine:? (?P<line>\d{{1,9}}),? (?:in|of) (?:file:? )?['\"]?{_FILE}\b",
)
_MORE_OF_THE_ERROR = r"(?i)^\s*(?:at|in|source file|file)\b|failed|error|triggered at|^\S+:\d+:$"
_JULIA_TEST = "Error During Test at "
_LOGGERS_OWN = re.compile(r"^\W?[EWIF]\d{4} [^\]]*\]|^.{0,40}: [EWIF] \S+\]|\[\w+\.py:\d+\]")
_OPENACC_REGION = r"\s*[Ff]ile: ?(\S+) +(?:Function: )?(\w+)\S* +[Ll]ine: ?(\d{1,9})\b"
_NEARBY = 3


def trace_of(failure: Failure, root: Finding, rank: int | None, reading: Reading) -> Trace | None:
    """The root's own trace if it reaches the user's code, or else the next from the same process that does."""
    ending = {finding.index: finding for finding in failure.findings}
    end = min(failure.end, failure.findings[-1].index + _NEARBY + 1) if failure.survived else failure.end
    candidates = []
    for trace in failure.among(reading.traces, lambda trace: trace.start):
        last = trace.raised_at or max(trace.body, default=trace.start)
        if not trace.frames or last < root.index - _NEARBY or trace.start >= end:
            continue
        raised = ending.get(last)
        echo = raised and (raised.excused or raised.kind_name in ("peer-lost", "launcher", "terminated"))
        from_bystanders = echo and raised is not root
        if not from_bystanders and (rank is None or reading.lines[trace.start].rank in (None, rank)):
            candidates.append(trace)
    # Julia's trace follows its error, so one just above is the outer task's.
    candidates.sort(key=lambda trace: (trace is not root.trace, trace.language == "julia" and trace.start < root.index))
    return next((trace for trace in candidates if trace.users_frame), candidates[0] if candidates else None)


def location_of(failure: Failure, root: Finding, trace: Trace | None, reading: Reading) -> Location | None:
    surfaces_late = root.kind.nature in ("fault", "kernel") or root.kind.cause == "hardware"
    if trace and (frame := trace.users_frame):
        exact = root.kind_name == "sanitizer" and trace.language == "native"
        bystander = (surfaces_late and not exact) or root.kind.nature == "echo"
        return Location(frame.file, frame.line, frame.function, bystander)
    if root.kind.nature == "echo" or root.xid:
        return None
    if test := _julia_test(failure, reading):
        return Location(*test, None, surfaces_late)
    # A core dump names no source line, but the program's own report of the same fault may.
    alike = (finding for finding in failure.findings if finding.kind_name == root.kind_name and not finding.xid)
    bystander = surfaces_late and root.kind_name not in ("device-assert", "sanitizer")
    named = (_named_by(finding, reading, bystander) for finding in (root, *islice(alike, _NEARBY)))
    return next(filter(None, named), None)


def _named_by(root: Finding, reading: Reading, bystander: bool) -> Location | None:
    below = " ".join(line.text[:500] for line in reading.lines[root.index + 1 : root.index + 1 + _NEARBY])
    if region := compiled(_OPENACC_REGION).match(below):
        return Location(region[1], int(region[3]), region[2], bystander)
    for index in (root.index, root.index + 1, root.index - 1, root.index + 2, root.index - 2):
        if 0 <= index < len(reading.lines) and index not in reading.in_trace:
            text = root.text if index == root.index else reading.lines[index].text[:500]
            belongs = text.endswith(":") if index == root.index - 2 else index == root.index or _continues(text)
            if belongs and (place := _place_in(_LOGGERS_OWN.sub("", text))):
                location = Location(*place, None, bystander)
                return _better_on_next_line(root, reading, location)
    return None


def _place_in(text: str) -> tuple[str, int] | None:
    place = next(filter(None, (compiled(pattern).search(text) for pattern in _NAMED_PLACES)), None)
    return (place["file"], int(place["line"])) if place else None


def _julia_test(failure: Failure, reading: Reading) -> tuple[str, int] | None:
    """Test.jl names the test above the exception, whose trace may be cut short of it."""
    starts = (finding.index for finding in failure.findings[:_NEARBY])
    above = (line for start in starts for line in reading.lines[max(start - _NEARBY, 0) : start])
    return next((_place_in(line.text[:500]) for line in above if _JULIA_TEST in line.text), None)


def _continues(text: str) -> bool:
    return bool(compiled(_MORE_OF_THE_ERROR).search(text)) and "arning" not in text


def _better_on_next_line(root: Finding, reading: Reading, location: Location) -> Location:
    """A handler logs its own place first, and the place of the failed check on the next line."""
    for line in reading.lines[root.index + 1 : root.index + 2]:
        if "caught" in root.text and "failed" in line.text and (place := _place_in(line.text[:500])):
            return Location(*place, None, location.may_be_bystander)
    return location


def command_of(trace: Trace | None) -> tuple[str, ...]:
    """A guess without the arguments, which no trace shows."""
    outermost = next((frame for frame in trace.frames if not frame.library), None) if trace else None
    if outermost and outermost.function == "<module>" and outermost.file.endswith(".py"):
        return ("python", outermost.file)
    if outermost and outermost.function == "top-level" and outermost.file.endswith(".jl"):
        return ("julia", outermost.file)
    return ()
