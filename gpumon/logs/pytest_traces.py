"""Tracebacks as pytest prints them: a short entry has its place above its source, and a long one below."""

from collections.abc import Iterator

from gpumon.logs.lines import Line
from gpumon.logs.patterns import compiled
from gpumon.logs.traces import LONGEST_FRAME, RAISED, Trace, is_library
from gpumon.model import Frame

HEADINGS = ("___", "__ ", "_ ")  # the longer the test's name, the shorter the rule
_PLACE = r"(?P<file>\S+\.py):(?P<line>\d{1,9}):(?: in (?P<function>[\w<>.]+)| (?P<raised>[A-Za-z_]\w*))? *$"
_DEFINITION = r" +(?:async )?def (\w+)"
_BOUNDARIES = (*HEADINGS, "---", "===", "During handling of the above", "The above exception was")
_LONGEST_ENTRY = 500  # lines


def traces_in(lines: list[Line]) -> Iterator[Trace]:
    if any(".py:" in line.text and compiled(_PLACE).match(line.text[:LONGEST_FRAME]) for line in lines):
        for report in _reports(lines):
            if trace := _trace(report, lines):
                yield trace


def _reports(lines: list[Line]) -> Iterator[list[int]]:
    """Runs of lines that each hold one exception at most."""
    reports: dict[str, list[int]] = {}
    for index, line in enumerate(lines):
        if line.text.startswith(_BOUNDARIES) and not line.text.startswith("_ _ _"):
            yield reports.pop(line.speaker, [])
        reports.setdefault(line.speaker, []).append(index)
    yield from reports.values()


def _trace(report: list[int], lines: list[Line]) -> Trace | None:
    trace = Trace("python", 0)
    error_at = function = None
    under_place = False
    for index in report:
        text = lines[index].text[:LONGEST_FRAME]
        place = compiled(_PLACE).match(text) if ".py:" in text else None
        if error_at is None and trace.body and index - trace.body[-1] > _LONGEST_ENTRY:
            break
        if place and bool(place["raised"]) == (error_at is not None):
            file = place["file"]
            trace.frames.append(Frame(file, int(place["line"]), place["function"] or function, is_library(file)))
            trace.body.append(index)
            function, under_place = None, bool(place["function"])
            if place["raised"]:
                break
        elif under_place and text.startswith(" "):
            trace.body.append(index)
        elif text.startswith("E  ") and error_at is None:
            error_at, under_place, message = index, False, text[1:].lstrip()
            if compiled(RAISED).match(message):
                trace.raised_at, trace.raised = index, message
        else:
            under_place = False
            if not function and (definition := compiled(_DEFINITION).match(text)):
                function = definition[1]
    if not trace.frames:
        return None
    trace.start = trace.body[0] if error_at is None else min(trace.body[0], error_at)
    return trace
