"""Whether the work after a traceback is a new run's, in a log that each run appends to."""

import re
from collections.abc import Iterable

from gpumon.logs import prefixes, tone
from gpumon.logs.findings import Reading
from gpumon.logs.lines import Line
from gpumon.logs.patterns import compiled
from gpumon.untrusted import plain

_LOOKBACK = 50  # lines
_COUNTER = r"(?i)(?<![a-z])(step|epoch|iter(?:ation)?|batch|timestep|cycle|episode)s?['\"]?[\s:=\[(]{0,8}(\d{1,15})"
_TIME = r"\d+(?:[-/:.,T]\d+){2,}"


def starts_over(reading: Reading, start: int, following: list[str]) -> bool:
    """`start` is the index of the traceback's first line, and `following` is what the job printed after it."""
    above = [*reading.earlier, *(line.text for line in reading.lines[max(start - _LOOKBACK, 0) : start])]
    opening = Line(1, 0, plain(reading.opening))
    prefixes.strip(opening)
    said = above and not tone.shows_progress(opening.text) and _timeless(opening.text)
    if said and said in map(_timeless, following[:_LOOKBACK]):
        return True
    names, before = _counters(reversed(above[-_LOOKBACK:]))
    return bool(names) and () < _counters(following, names)[1] < before


def _timeless(text: str) -> str:
    return re.sub(_TIME, "", text[:300]).strip(" -=*#")


def _counters(texts: Iterable[str], named: tuple[str, ...] = ()) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Of the first line that has any, or just those `named`: such as ("epoch", "step") and (3, 120)."""
    for text in texts:
        if found := compiled(_COUNTER).findall(text[:300]):
            names = tuple(name for name, _ in found)
            if not named or names == named:
                return names, tuple(int(number) for _, number in found)
    return (), ()
