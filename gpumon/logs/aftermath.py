"""Errors that would read as a cause on their own, but only follow from the one before."""

from itertools import pairwise

from gpumon.logs.catalog import Catalog
from gpumon.logs.findings import Finding, Reading

LATE_ECHO = 16 << 10  # other ranks print this much before the launcher sees that one has died
_MESSAGE_LINES = 3  # how far an exception's message may run on
_ROUTINE = ("KeyError", "AttributeError", "StopIteration", "IndexError", "ImportError", "ModuleNotFoundError")
_STOPS_THE_REST = ("abort", "launcher", "terminated", "segfault")
_OF_A_SICK_GPU = ("firmware", "device-busy", "wrong-device", "gpu-memory", "watchdog")  # so they clear no card
_CUT_OFF = ("network", "peer-lost", "collective-error")
_DEATHS = ("killed", "bus-error", "segfault", "collective-timeout", "terminated")


def settle(reading: Reading, catalog: Catalog) -> None:
    for finding in reading.findings:
        unexplained = _is_plain_exception(finding) or finding.kind_name == "unclear-exception"
        if unexplained and finding.trace and finding.trace.in_library_import:
            finding.recast("broken-package", catalog)
    for earlier, later in pairwise(reading.findings):
        if _carries(earlier, later) or (later.text.startswith("caused by: ") and _is_plain_exception(earlier)):
            earlier.recast("wrapper", catalog)
        elif link := _chain(earlier, later, reading):
            routine = link == "handling" and earlier.trace and earlier.trace.raised.startswith(_ROUTINE)
            if routine and later.kind.specificity >= earlier.kind.specificity:
                earlier.warning = True
            elif _is_plain_exception(later):
                later.recast("wrapper", catalog)
            later.warning |= earlier.warning and earlier.kind_name == "interrupted"
    last: dict[str, Finding] = {}
    for finding in reading.findings:
        recent = [other for other in last.values() if finding.line.offset - other.line.offset < LATE_ECHO]
        if any(_caused(other, finding) for other in recent):
            finding.excuse()
            if finding.signature.echo_of:
                finding.recast("wrapper", catalog)
        elif not finding.warning or finding.kind.last_word:
            last[finding.kind_name] = finding


def _is_plain_exception(finding: Finding) -> bool:
    return finding.kind_name in ("exception", "assertion") and finding.signature.fallback


def _carries(outer: Finding, inner: Finding) -> bool:
    """Whether `outer` is an exception whose message runs on into a less telling error."""
    if not _is_plain_exception(outer) or inner.index - outer.index > _MESSAGE_LINES:
        return False
    if inner.line.speaker != outer.line.speaker or inner.kind.specificity >= outer.kind.specificity:
        return False
    of_peers = not inner.trace and inner.kind_name in ("peer-lost", "collective-error", "network")
    return outer.text.endswith(":") or (of_peers and not inner.text[:1].isalpha() and inner.rank is None)


def _chain(earlier: Finding, later: Finding, reading: Reading) -> str | None:
    """How Python says that the second exception came of the first, if it does."""
    if earlier.trace and later.trace and earlier.line.speaker == later.line.speaker:
        for line in reading.lines[max(earlier.index + 1, later.trace.start - 3) : later.trace.start]:
            if "During handling of the above" in line.text:
                return "handling"
            if "was the direct cause of" in line.text:
                return "cause"
    return None


def _caused(earlier: Finding, later: Finding) -> bool:
    if later.signature.echo_of == earlier.signature.id and later.stack == earlier.stack:
        return True
    if earlier.kind.last_word:
        after_effect = later.kind.nature in ("host", "echo") and later.kind_name not in ("oom-kill", earlier.kind_name)
        return after_effect and not later.kind.last_word and (not earlier.warning or later.kind.nature == "echo")
    if earlier.kind_name in ("unknown-error", "driver-report") and later.kind_name in _OF_A_SICK_GPU:
        return later.kind_name != "firmware" or bool(earlier.xid and earlier.pci == later.pci)
    if later.kind_name == "assert-reported":
        return earlier.signature.id == "device-heap"
    if later.kind_name == "cancelled":  # Slurm cancels the rest of a step once one task has died
        return earlier.kind_name in ("abort", "launcher", "segfault")
    if later.kind_name == "killed":  # a launcher kills what is left once one process has failed
        return earlier.kind_name in _STOPS_THE_REST and earlier.signature.id != "child-failed"
    if earlier.kind_name in _CUT_OFF and _is_plain_exception(later):  # cleaning up after it goes wrong too
        return earlier.rank is not None and later.rank == earlier.rank
    unknown = _is_plain_exception(later) or (later.kind_name == "unclear-exception" and later.signature.fallback)
    same_process = later.rank in (None, earlier.rank) or earlier.line.speaker == later.line.speaker != ""
    return unknown and earlier.kind_name in _DEATHS and same_process
