"""One failure stored several times, by each task of a Slurm job or by two gpumons, shown as one incident."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta

from msgspec.structs import replace

from gpumon.events import SLOWEST_ECHO
from gpumon.model import Evidence, Incident, Job, Summary
from gpumon.units import counted

_SLOWEST_ECHO = timedelta(seconds=SLOWEST_ECHO)
TOGETHER = timedelta(seconds=3)
_MOST_LISTED = 8
_MOST_STEPS_AT_ONCE = 16


def grouped(stored: Iterable[tuple[str, Summary]]) -> list[list[tuple[str, Summary]]]:
    """Newest first; in each group, the incident that speaks for it comes first."""
    groups: list[list[tuple[str, Summary]]] = []
    alike: dict[object, list[list[tuple[str, Summary]]]] = defaultdict(list)
    for entry in sorted(stored, key=lambda entry: entry[1].time):
        summary = entry[1]
        job = summary.job
        key = job.slurm_job if job and job.slurm_job else (summary.host, summary.gpu, summary.fingerprint)
        for group in reversed(alike[key][-_MOST_STEPS_AT_ONCE if job and job.slurm_job else -1 :]):
            if _joins(group, summary):
                group.append(entry)
                break
        else:
            groups.append([entry])
            alike[key].append(groups[-1])
    for group in groups:
        if len(group) > 1:
            _put_in_order(group)
    return groups[::-1]


def _joins(group: list[tuple[str, Summary]], new: Summary) -> bool:
    first = group[0][1]
    gap, ours, theirs = new.time - first.time, new.job or Job(), first.job or Job()
    if ours.slurm_job and ours.slurm_step is not None and ours.slurm_step == theirs.slurm_step:
        return gap < _SLOWEST_ECHO
    if ours.slurm_job and (ours.remote or theirs.remote or new.host != first.host):
        return gap < _SLOWEST_ECHO if new.nature == "echo" else gap < 10 * TOGETHER
    # Two runs of `gpumon run` are two crashes, however close.
    wrapped = any(each.job and each.job.key for _, each in group)
    return gap < TOGETHER and bool(ours.key) != wrapped and new.fingerprint == first.fingerprint


def _put_in_order(group: list[tuple[str, Summary]]) -> None:
    """Of one crash's two copies, `run`'s knows the exit status, and its id is in the job's output."""
    wrapped = {(each.host, each.fingerprint) for _, each in group if each.job and each.job.key}

    def is_a_copy(summary: Summary) -> bool:
        return not (summary.job and summary.job.key) and (summary.host, summary.fingerprint) in wrapped

    group.sort(key=lambda entry: _standing(entry[1], is_a_copy(entry[1])))


def _standing(summary: Summary, is_a_copy: bool) -> tuple[object, ...]:
    """A hardware fault explains the rest; otherwise the first to fail with an error of its own."""
    vague = summary.nature == "echo" or (summary.verdict.cause == "undetermined" and not summary.verdict.lean)
    remote = bool(summary.job and summary.job.remote)
    return summary.verdict.cause != "hardware", vague, remote, is_a_copy, summary.time


def merged(root: Incident, others: Sequence[Summary]) -> Incident:
    job = root.job
    if not job or not job.slurm_job or not others:
        return root
    nodes = counted(len({root.host, *(other.host for other in others)}), "node")
    text = f"Job {job.slurm_job} failed in {len(others) + 1} tasks on {nodes}; the cause is with {place(root)}."
    evidence = [Evidence("history", None, text)]
    for other in others[:_MOST_LISTED]:
        gap = (other.time - root.time).total_seconds()
        what = other.error.text[:200] if other.error else other.verdict.summary
        evidence.append(Evidence("history", None, f"{gap:+.1f} s, {place(other)}: {what}"))
    error = root.error and replace(root.error, repeats=root.error.repeats + len(others))
    return replace(root, error=error, evidence=(*evidence[:1], *root.evidence, *evidence[1:]))


def place(incident: Summary) -> str:
    """Such as "rank 2 on node17, GPU 2"."""
    ranks = (incident.error and incident.error.rank, incident.job and incident.job.rank)
    rank = next((f"rank {rank} on " for rank in ranks if rank is not None), "")
    return f"{rank}{incident.host}" + (f", GPU {incident.gpu.index}" if incident.gpu else "")
