"""The output of test runners, which is full of errors that tests provoke, expect or quote."""

from collections.abc import Iterator

from gpumon.logs.catalog import Catalog
from gpumon.logs.findings import Finding, Reading
from gpumon.logs.lines import Line
from gpumon.logs.patterns import compiled
from gpumon.logs.pytest_traces import HEADINGS

_SIGNS = ("=== ", ".py::", "[ RUN ", ") ... ", " Test ", "E  ", " passed", "Ran ", "Test Summary:", "AssertionError")
_PYTEST_SECTION = r"={3,} (\w.*?) ={3,}$"
_PASSES = ("PASSES", "XFAILURES", "XPASSES")
_TEST_STARTS = r"\S+\.py::\S|\[ RUN +\] |test\w* \([\w.]+\) \.\.\. "
_TEST_PASSES = r"(?:^|\s)(?:PASSED|XFAIL(?: \(.*\))?)(?: +\[ *\d+%\])?$|^\[ +OK \] |(?:^|\.\.\. )ok$"
_TEST_FAILS = r"(?:^|\s)(?:FAILED|FAIL|ERROR)(?: +\[ *\d+%\])?$|^\[ +FAILED +\] "
_PYTEST_TOTALS = r"=* ?(\d+ \w+(?:, \d+ \w+)*) in [\d.]+ ?s"
_PYTEST_PROGRESS = r"[.FEsxX]+(?: +\[ *\d+%\])?$"
_CTEST_RESULT = r" *\d+/\d+ Test +#(\d+): "
_LOCAL = r"\w+ += "
_SOURCE = r" {2}"  # the failing line's "> " is gone, as a quotation's prefix
_COMPARED = (
    r"E +(?:[-+?] |(?:AssertionError: )?assert |(?:Expected regex|Regex|Actual message|Input): )"
    r"|(?:E +)?AssertionError: ['\"].*['\"] (?:!=|does not match|(?:not|unexpectedly) found in) "  # unittest
    r"|(?:Which is|Actual|Evaluated): .*\"|\"[^\"]*\"$"  # GoogleTest and Test.jl
)
_ALL_PASSED = r"OK(?: \((?:skipped|expected failures)=.*)?$|Test Summary: *\| +Pass(?: +Broken)? +Total"
_QUOTES_HARDWARE = "A failed test quotes a hardware error, which may be real or part of the test."
_BEFORE_PASSES = "A hardware error was printed just before a run of tests passed, so a test may have provoked it."
_QUIET_RUN = 50  # lines: `pytest -q` does not say where it starts


def discount(reading: Reading, catalog: Catalog) -> None:
    """Keep what tests only quote, or lived through, from being taken for the cause."""
    lines = reading.lines
    printed = "\n".join([line.text for line in lines])
    if not any(sign in printed for sign in _SIGNS):
        return
    sections, ctests = dict(_sections(lines)), dict(_ctest_output(lines))
    passed, source = set(_between_start_and_pass(lines)), set(_quoted_source(lines, sections))
    passed.update(_before_a_dot(lines))
    perhaps_passed: set[int] = set()
    for indices, announced in _runs_that_passed(lines):
        (passed if announced else perhaps_passed).update(indices)
    reading.findings = [finding for finding in reading.findings if finding.trace or finding.index not in source]
    in_full = [finding.text[1:].lstrip() for finding in reading.findings if finding.text.startswith("E  ")]
    for finding in reading.findings:
        index = finding.index
        if _sums_up(finding, in_full):
            finding.recast("failed-check", catalog)
        elif "AssertionError: " in finding.text and finding.anchor < finding.text.find("' not found in "):
            finding.recast("assertion", catalog)
        if index in ctests:
            finding.rank = None  # `ctest -V` numbers each test's lines just as srun numbers a rank's
        if (index in passed or ctests.get(index) or sections.get(index) in _PASSES) and not _from_outside(finding):
            finding.excuse()
        elif finding.kind.cause == "hardware" and compiled(_COMPARED).match(finding.text):
            finding.recast("gpu-error", catalog, _QUOTES_HARDWARE)
        elif finding.kind.cause == "hardware" and index in perhaps_passed and not _from_outside(finding):
            finding.recast("gpu-error", catalog, _BEFORE_PASSES)


def _sums_up(finding: Finding, errors: list[str]) -> bool:
    """pytest's summary keeps only the start of each error, and that can read as another."""
    if not finding.text.startswith(("FAILED ", "ERROR ")):
        return False
    start = finding.text.partition(" - ")[2].removesuffix("...")
    if finding.kind_name in ("assertion", "exception"):
        start = start.partition(":")[0]
    return bool(start) and any(error.startswith(start) for error in errors)


def _from_outside(finding: Finding) -> bool:
    """A test passes whatever the driver, a sanitizer or the scheduler says meanwhile."""
    return finding.stack in ("kernel-log", "sanitizer", "slurm")


def _sections(lines: list[Line]) -> Iterator[tuple[int, str]]:
    """Each line that is in a section of pytest's report, with that section's name."""
    section = None
    for index, line in enumerate(lines):
        if line.text.startswith("===") and (heading := compiled(_PYTEST_SECTION).match(line.text[:300])):
            section = heading[1]
        elif _follows_a_gap(lines, index):
            section = None
        elif section:
            yield index, section


def _follows_a_gap(lines: list[Line], index: int) -> bool:
    """Unread lines lie between excerpts; a few are missing wherever wrapped ones were joined."""
    return bool(index) and lines[index].offset - lines[index - 1].offset > 2 * len(lines[index - 1].text) + 2048


def _quoted_source(lines: list[Line], sections: dict[int, str]) -> Iterator[int]:
    """A failure's report has the test's source, the error on lines marked E, variables around both, then its output."""
    listing = in_report = False
    for index, section in sections.items():
        line = lines[index]
        if line.text.startswith((*HEADINGS, "---")):
            listing = in_report = line.text[0] == "_" and section in ("FAILURES", "ERRORS")
        elif (listing and compiled(_SOURCE).match(line.text)) or (in_report and compiled(_LOCAL).match(line.text)):
            yield index
        elif line.text.startswith(("E ", "Traceback")):
            listing = False


def _between_start_and_pass(lines: list[Line]) -> Iterator[int]:
    start = None
    for index, line in enumerate(lines):
        text = line.text
        if ("::" in text or text.startswith(("[ RUN", "test"))) and compiled(_TEST_STARTS).match(text[:500]):
            start = index
        elif start is None or _follows_a_gap(lines, index):
            start = None
            continue
        edges = text if len(text) < 300 else text[:100] + text[-200:]
        if compiled(_TEST_PASSES).search(edges):
            yield from range(start, index + 1)
            start = None
        elif compiled(_TEST_FAILS).search(edges):
            start = None


def _before_a_dot(lines: list[Line]) -> Iterator[int]:
    """Under `pytest -s`, what a test prints comes just before the letter for its outcome."""
    pending = []
    for index, line in enumerate(lines):
        if line.text.startswith(".") and index and compiled(_PYTEST_PROGRESS).match(line.text[:300]):
            pending.append(index - 1)
        elif " in " in line.text and compiled(_PYTEST_TOTALS).match(line.text[:300]):
            yield from pending
            pending = []


def _runs_that_passed(lines: list[Line]) -> Iterator[tuple[range, bool]]:
    """The lines of each run of tests in which nothing failed, and whether its heading shows where it began."""
    start, announced = 0, False
    for index, line in enumerate(lines):
        text = line.text
        if "= test session starts =" in text:
            start, announced = index, True
        elif " in " in text and (totals := compiled(_PYTEST_TOTALS).match(text[:300])):
            if announced and not text.startswith("="):  # a quiet run's, so the announced one never finished
                start, announced = index, False
            outcomes = set(totals[1].replace(",", "").split()[1::2])
            if "passed" in outcomes and not outcomes & {"failed", "error", "errors"}:
                yield range(start if announced else max(start, index - _QUIET_RUN), index), announced
            start, announced = index, False
        elif text.startswith(("OK", "Test Summary:")) and compiled(_ALL_PASSED).match(text[:300]):
            if text[0] == "T" or any(each.text.startswith("Ran ") for each in lines[max(index - 2, 0) : index]):
                yield range(max(index - _QUIET_RUN, 0), index), False
        elif _follows_a_gap(lines, index):
            start, announced = index, False


def _ctest_output(lines: list[Line]) -> Iterator[tuple[int, bool]]:
    """Each line that a finished test printed, and whether that test passed."""
    pending: dict[int, list[int]] = {}
    for index, line in enumerate(lines):
        if "Test " in line.text and (result := compiled(_CTEST_RESULT).match(line.text[:100])):
            yield from ((each, " Passed " in line.text) for each in pending.pop(int(result[1]), []))
        elif line.rank is not None and line.prefix.endswith(f"{line.rank}: "):
            pending.setdefault(line.rank, []).append(index)
