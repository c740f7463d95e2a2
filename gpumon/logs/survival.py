"""Whether a job went on working after an error."""

from collections import Counter
from collections.abc import Container, Iterable
from itertools import filterfalse, islice

from gpumon.logs import restarts, tone
from gpumon.logs.findings import Finding, Reading
from gpumon.logs.patterns import compiled

STDOUT_BUFFER = 4096  # a dying C program prints up to this much old output after its last words
LONG_AFTER = 64 << 10  # so much further output of any sort, with no error in it, is a job at work
_REMARK_LINES = 6
_ENOUGH_PROGRESS = 3
_ENOUGH_OUTPUT = 12
_MOST_LINES = 2000
_UNBUFFERED = r"\d\d:\d\d:\d\d|it/s|s/it"  # loggers and progress bars flush as they go
_LOGGED = r"^(?:\w+\.)*[A-Z]\w+(?:Error|Exception): |(?:^|\d: )E(?:\d{4})? "  # by Python, or by glog, where F is fatal


def went_on(reading: Reading, error: Finding, until: int, until_offset: int) -> bool:
    """Judged by the lines from `error` up to the index `until`, which is at `until_offset` in the log."""
    printed = until_offset - error.line.offset - len(error.line.text)
    following = _following(reading, error, until)
    uncaught = bool(error.trace and error.trace.reaches_main)
    if uncaught and not error.warning and restarts.starts_over(reading, error.start, following):
        return recovered(reading, error, min(until, error.index + 2)) and bool(_progress(following)[0])
    if printed > LONG_AFTER and (
        error.warning or len(following) >= _ENOUGH_OUTPUT or not _only_chatter(reading, error)
    ):
        return True
    if not following:
        return False
    progress, steady = _progress(following)
    if steady and error.trace:
        return True
    if (progress or not uncaught) and error.kind.outcome != "fatal":
        # A batch script says "training finished" whatever happened, so after a traceback it takes work as well.
        believable = error.warning or error.kind.often_handled or progress or not error.trace
        if believable and any(map(tone.shows_success, following[-_REMARK_LINES:])):
            return True
        if recovered(reading, error, until):
            return True
    if uncaught:
        return False
    if error.warning or error.kind.often_handled:
        return bool(progress) or (not error.trace and len(following) >= _ENOUGH_OUTPUT)
    in_order = error.trace or compiled(_LOGGED).search(error.text) or any(map(compiled(_UNBUFFERED).search, progress))
    return len(progress) >= 2 and (bool(in_order) or printed > STDOUT_BUFFER)


def at_work(reading: Reading) -> bool:
    """Whether the last line shows progress, with no traceback left half printed."""
    recent = len(reading.lines) - _ENOUGH_OUTPUT
    if any(max(trace.body, default=trace.start) >= recent and not trace.raised for trace in reading.traces[-3:]):
        return False
    return any(tone.shows_progress(line.text) for line in reading.lines[-1:])


def routine_lines(reading: Reading, numbers: Container[int]) -> set[int]:
    """Those of the lines with these numbers that stop nothing, however often they come again."""
    routine = {line.number for line in reading.lines if line.number in numbers and tone.shows_progress(line.text)}
    routine |= {finding.line.number for finding in reading.findings if finding.warning and not finding.trace}
    return routine - {finding.line.number for finding in reading.findings if not finding.warning}


def did_more(reading: Reading, error: Finding, until: int) -> bool:
    """Whether anything at all after the error shows work or success."""
    return any(tone.shows_progress(text) or tone.shows_success(text) for text in _following(reading, error, until))


def recovered(reading: Reading, error: Finding, until: int) -> bool:
    """Whether the job says, right around the error, that it is dealing with it."""
    start = error.trace.start - 1 if error.trace else error.index
    near = {max(start, 0), *range(error.index, min(error.index + _REMARK_LINES, until))} - reading.in_trace
    texts = (reading.lines[index].text for index in near)
    return any(tone.says_recovered(text) and not tone.is_chatter(text) for text in texts)


def _only_chatter(reading: Reading, error: Finding) -> bool:
    texts = [line.text for line in reading.lines[error.index + 1 : error.index + 1 + _ENOUGH_OUTPUT * 4] if line.text]
    return sum(map(tone.is_chatter, texts)) > len(texts) / 2


def _following(reading: Reading, error: Finding, until: int) -> list[str]:
    """What the job itself, on the same rank, printed next."""
    rank = error.line.rank
    texts = (
        line.text
        for index, line in enumerate(reading.lines[error.index + 1 : until], error.index + 1)
        if line.text and index not in reading.in_trace and (rank is None or line.rank in (None, rank))
    )
    return list(islice(filterfalse(tone.is_chatter, texts), _MOST_LINES))


def _progress(texts: Iterable[str]) -> tuple[set[str], bool]:
    """The lines that show work being done, and whether one form of them came again and again with new numbers."""
    found: set[str] = set()
    forms: Counter[str] = Counter()
    for text in texts:
        if text not in found and tone.shows_progress(text):
            found.add(text)
            form = "".join(filter(str.isalpha, text[:200]))[:12]
            forms[form] += 1
            if forms[form] >= _ENOUGH_PROGRESS:
                return found, True
    return found, False
