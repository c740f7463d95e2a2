"""Stack traces of Python, Julia and native code, and which of their frames are the user's."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gpumon.logs.lines import Line
from gpumon.logs.patterns import compiled
from gpumon.logs.symbols import plain_name
from gpumon.model import Frame

LONGEST_FRAME = 2000
_MOST_STRAYS = 12  # lines of other output that may fall inside a trace
_HEADER = "Traceback (most recent call last)"
_HOOK = r"\[rank\d+\]: $"  # a launcher's own prefix has no space after it
_LIBRARY = (
    r"(?:site|dist)-packages|[/\\][Ll]ib(?:64)?[/\\]python\d|\\[Ll]ib\\|^<(?!stdin|ipython)|\.p(?:yx|xd|xi)$"
    r"|/bin/[\w-]+$|\\Scripts\\|torchinductor_|__autograph_generated"
    r"|\.julia[/\\]packages|[/\\]stdlib[/\\]|[/\\]julia[/\\]base[/\\]|^\.[/\\][\w/\\]+\.jl$|^(?:none|unknown)$"
    r"|^/usr/(?:include|lib|local/cuda|src)|sysdeps/|^\.{0,2}/?(?:nptl|stdlib|csu|assert|malloc)/|libstdc\+\+|libsupc\+\+"
    r"|(?:^|/)(?:aten/src|c10|torch/csrc|third_party|external|include/(?:c\+\+|thrust|cub))/|/julia[^/]*/src/\w+\.[ch]"
    r"|[kK]okkos/core/src|/Kokkos_\w+\.[hc]pp$|/AMReX_?\w*\.(?:H|cpp)$|libsanitizer|compiler-rt"
)
_NETWORK = (
    r"[/\\](?:(?:urllib3?|requests|httpx|httpcore|aiohttp|http|botocore|boto3|s3fs|gcsfs|azure|wandb|mlflow|redis"
    r"|google[/\\](?:auth|api_core)|psycopg2?|pymongo|paramiko)[/\\]|ssl\.py$)"
)
_PYTHON_FRAME = (
    r'File "(?P<file>[^"]+)", line (?P<line>\d{1,9})(?:,? in (?P<function>[\w<>.]+))?'
    r"|^File (?P<file2>\S+):(?P<line2>\d{1,9})(?:, in (?P<function2>[\w<>.]+)|$)"  # IPython
    r"|^(?:Cell|Input) (?P<file3>In ?\[\d+\]), (?:in <cell )?line:? (?P<line3>\d{1,9})"
    r"|^ *│ (?P<file4>\S+):(?P<line4>\d{1,9})(?: in (?P<function4>[\w<>.]+)?| +│)"  # Rich
)
RAISED = r"(?:[A-Za-z_][\w<>]*\.)*_?[A-Z]\w*[a-z]\w*(?=:|$)|[a-z_][\w.]*\.(?:error|timeout|gaierror)(?=:)"
_JULIA_CALL = r"\s*\[\d+\] (?P<function>[^\s(]*)"
_JULIA_PLACE = r"(?:^\s*@ (?:[A-Z][\w.]* )?|\sat )(?P<file>\S.*?):(?P<line>\d{1,9})(?: \[inlined\])?(?: \(repeats.*)?$"
_NATIVE_FRAME = (
    r"^\s*(?:frame )?#\d+:?\s+(?:0x[0-9a-f]+\s+in\s+)?(?P<function>[^\s(]+)"
    r".*?\s(?:at )?(?P<file>\S+\.\w+):(?P<line>\d{1,9})"
    r"|^\s*={9}\s+(?:at 0x\w+ in |(?:Device|Host) Frame:)(?P<file3>\S+?):(?P<line3>\d{1,9}):(?P<function3>.*)"
    r"|^\s*={9}\s+(?:at|(?:Device|Host) Frame:) ?(?P<function2>.*?) in (?P<file2>\S+):(?P<line2>\d{1,9})"
)
_ZEROS = str.maketrans("123456789", "0" * 9)


class Trace(Struct):
    language: Literal["python", "julia", "native"]
    start: int  # index of its first line
    frames: list[Frame] = []  # outermost first
    body: list[int] = []  # its frames and quoted source, where no error is to be looked for
    raised_at: int | None = None  # Python's exception line
    raised: str = ""  # that line, from the exception's name on
    from_hook: bool = False  # printed by torch.distributed's hook for uncaught exceptions

    @property
    def users_frame(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if not frame.library), None)

    @property
    def reaches_main(self) -> bool:
        """An exception that was caught and printed stops short of the top, unless it was caught there."""
        return bool(self.frames) and self.frames[0].function in ("<module>", "_run_module_as_main")

    @property
    def in_library_import(self) -> bool:
        """Whether it was raised by a library's own top level, which an `import` ran."""
        for caller, frame in reversed(list(pairwise(self.frames))):
            if not frame.library:
                break
            if frame.function == "<module>" and (caller.function == "<module>" or "importlib" in caller.file):
                return True
        return False

    @property
    def in_network_library(self) -> bool:
        """Whether a client of some server raised an error of its own, or of its connection."""
        own_class = "." in self.raised.partition(":")[0] or self.raised.startswith(("Connection", "BrokenPipe"))
        return own_class and any(each.library and compiled(_NETWORK).search(each.file) for each in self.frames[-1:])

    @property
    def is_housekeeping(self) -> bool:
        """Raised in a finaliser, an exit handler or a .pth file: Python prints those and goes on."""
        return bool(self.frames) and self.frames[0].function in ("__del__", "_exitfunc", "_run_exitfuncs", "addpackage")

    @property
    def ended_process(self) -> bool:
        """No code of the user's stands above the frame that runs `python -m`, so none can have caught this."""
        return self.from_hook or (bool(self.frames) and self.frames[0].function == "_run_module_as_main")


def traces_in(lines: list[Line]) -> list[Trace]:
    return sorted([*_python(lines), *_innermost_first(lines)], key=lambda trace: trace.start)


def is_library(file: str) -> bool:
    return bool(compiled(_LIBRARY).search(file))


def _frame(match: re.Match[str], function: str | None = None) -> Frame:
    """A pattern's alternatives number their groups: file, file2 and so on."""
    parts = {name.rstrip("234"): value for name, value in match.groupdict().items() if value}
    return Frame(parts["file"], int(parts["line"]), parts.get("function", function), is_library(parts["file"]))


class _Open(Struct):
    trace: Trace
    margin: str  # what a logger put before the first line, and may put before each
    headed: bool = False  # a bare list of frames, as traceback.print_stack gives, ends in no exception
    innermost_first: bool = False
    strays: int = 0

    def unindented(self, text: str) -> str:
        width = len(self.margin)
        return text[width:] if width and _no_digits(text[:width]).rstrip() == _no_digits(self.margin).rstrip() else text

    def close(self) -> Trace:
        if self.innermost_first:
            self.trace.frames.reverse()
        return self.trace


def _no_digits(text: str) -> str:
    return text.translate(_ZEROS)


def _python(lines: list[Line]) -> Iterator[Trace]:
    unfinished: dict[str, _Open] = {}
    last: Trace | None = None
    for index, line in enumerate(lines):
        text = line.text[:LONGEST_FRAME]
        current = unfinished.get(line.speaker)
        if "(most recent call " in text:
            if current:
                yield current.close()
            margin = text.partition(_HEADER)[0] if _HEADER in text else ""
            trace = Trace("python", index, from_hook=not margin and bool(compiled(_HOOK).search(line.prefix)))
            unfinished[line.speaker] = _Open(trace, margin, True, "call first)" in text)
            continue
        if not current and 'File "' not in text:
            continue
        text = current.unindented(text) if current else text
        if frames := [_frame(match) for match in compiled(_PYTHON_FRAME).finditer(text)]:
            if not current and last and text.endswith(":") and last.raised.startswith("taichi."):
                last.frames += frames  # Taichi gives the place inside its kernel as part of the message
                continue
            if not current:  # the header was cut off
                margin = text.partition('  File "')[0] if '  File "' in text else ""
                current = unfinished[line.speaker] = _Open(Trace("python", index), margin)
            current.trace.frames += frames
            current.trace.body.append(index)
            current.strays = 0
        elif current and _ends_trace(current, index, text):
            yield (last := unfinished.pop(line.speaker).close())
    yield from (current.close() for current in unfinished.values())


def _ends_trace(current: _Open, index: int, text: str) -> bool:
    if current.innermost_first:
        return True
    bare = compiled(r"^(?:\s|\| |E  )+").sub("", text)  # exception groups and pytest indent theirs
    if name := compiled(RAISED).match(bare):
        conventional = name[0].endswith(("Error", "Exception", "Interrupt", "Exit"))
        follows_frames = bare == text and current.trace.frames and not current.strays
        follows_frames = follows_frames and (current.headed or "." in name[0])
        if conventional or (follows_frames and not name[0].endswith("Warning")):
            current.trace.raised_at, current.trace.raised = index, bare
            return True
    if text[:1] in " │╰╭" or text.startswith(("->", "--")):
        if not current.strays:
            current.trace.body.append(index)
        return False
    current.strays += 1
    return current.strays > _MOST_STRAYS


def _innermost_first(lines: list[Line]) -> Iterator[Trace]:
    """Julia's, gdb's, PyTorch's C++ and the sanitizers' traces, which follow their error."""
    trace: Trace | None = None
    function = None
    candidates = False  # the methods that a MethodError suggests have places too
    for index, line in enumerate(lines):
        text = line.text[:LONGEST_FRAME]
        opening = text.lstrip()[:1]
        candidates = text.endswith("Closest candidates are:") or (candidates and opening not in ("S", "["))
        if candidates or opening not in ("[", "@", "#", "f", "="):
            continue
        call = compiled(_JULIA_CALL).match(text) if opening == "[" else None
        if call:
            function = call["function"] or None
        julia = bool(call) or opening == "@"
        if not julia and not text.lstrip().startswith(("#", "frame #", "=========  ")):
            continue
        place = compiled(_JULIA_PLACE if julia else _NATIVE_FRAME).search(text)
        if trace and (index - trace.body[-1] > 3 or text.lstrip().startswith(("[1] ", "#0 ", "frame #0"))):
            yield trace
            trace = None
        if (
            place
            or (trace and not call)
            or text.lstrip().startswith("frame #")
            or (call and _is_julia_call(lines, index))
        ):
            trace = trace or Trace("julia" if julia else "native", index)
            trace.body.append(index)
            if place:
                frame = _frame(place, function if julia else None)
                name = plain_name(frame.function) if frame.function and not julia else frame.function
                trace.frames.insert(0, replace(frame, function=name))
    if trace:
        yield trace


def _is_julia_call(lines: list[Line], index: int) -> bool:
    """MPI's launchers start lines with "[3] " too."""
    return any(line.text.lstrip().startswith("@ ") for line in lines[index + 1 : index + 2])
