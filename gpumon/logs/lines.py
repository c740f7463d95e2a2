"""Bytes as they were saved, turned back into the lines that the job printed."""

import re

import msgspec
from msgspec import Struct

from gpumon.logs import prefixes, unwrap
from gpumon.logs.anchors import Anchors
from gpumon.logs.excerpts import Excerpt
from gpumon.untrusted import ESCAPES, plain

_BAR_END = re.compile(r"(?:it/s|s/it|B/s)(?:, [^\]]{0,200})?\] *(?=[^\s\]])")
# Colours whose escape character was lost or spelt out when the log was copied.
_SPELT_COLOURS = re.compile(
    r"(?:\^\[|\\x1b|\\033|\\u001b|#033|\u241b|\ufffd)\[[\d;]{0,20}[mK]|\[\d{1,2}(?:;\d{1,3}){0,5}m"
)


class Line(Struct):
    number: int
    offset: int  # in the log, near enough to measure how much was printed between two lines
    text: str
    prefix: str = ""
    rank: int | None = None
    speaker: str = ""  # tells apart the processes that share a log


class _JsonLine(Struct):
    """Docker's, journald's and the usual loggers' names for the text."""

    log: str | None = None
    MESSAGE: str | None = None
    message: str | None = None
    msg: str | None = None
    level: str | int = ""


def clean_lines(excerpt: Excerpt, anchors: Anchors) -> list[Line]:
    lines = unwrap.at_width(_split(excerpt))
    stripped = False
    for line in lines:
        stripped |= prefixes.strip(line)
    if stripped:  # a prefix may have been added after the wrapping, as well as before
        lines = unwrap.at_width(lines)
    lines = unwrap.inside_messages(lines, anchors)
    for line in lines:
        line.text = line.text.rstrip()
    return unwrap.under_headings(unwrap.inside_boxes(unwrap.inside_cells(lines)))


def _split(excerpt: Excerpt) -> list[Line]:
    lines = []
    offset = excerpt.offset
    whole = excerpt.data.decode("utf-8-sig", "replace").removesuffix("\n")
    for number, saved in enumerate(whole.split("\n"), excerpt.line):
        for piece in _pieces(saved):
            lines.append(Line(number, offset, piece))
        offset += len(saved) + 1
    return lines


def _pieces(saved: str) -> list[str]:
    """One saved line holds many where progress bars redraw, or where a logger wrapped a traceback in JSON."""
    text = _from_json(saved) if saved.startswith("{") else saved
    if not text.isprintable():
        text = ESCAPES.sub("", text).rstrip("\r\n")
    if "m" in text and "[" in text:
        text = _SPELT_COLOURS.sub("", text)
    if "/s" in text or "s/it" in text:
        text = _BAR_END.sub("\\g<0>\r", text)
    if text.isprintable():
        return [text]
    return [plain(piece).replace("\xa0", " ") for piece in text.replace("\n", "\r").split("\r") if piece] or [""]


def _from_json(saved: str) -> str:
    try:
        record = msgspec.json.decode(saved, type=_JsonLine)
    except (msgspec.DecodeError, RecursionError):
        return saved
    if record.log is not None:
        return record.log
    if text := record.MESSAGE or record.message or record.msg:
        return f"{str(record.level).upper()} {text}" if record.level else text
    return saved
