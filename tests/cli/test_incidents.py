import json
from datetime import datetime, timedelta

import pytest
from msgspec.structs import replace

from gpumon.history.store import Store
from gpumon.model import Job
from tests import crashes
from tests.diagnosis.test_judge import judged
from tests.running import run

NOW = datetime.now().astimezone()


def save(name, seconds_ago, text=crashes.FAULT, host="node1", **facts):
    Store().save(replace(judged(text, **facts), id=name, time=NOW - timedelta(seconds=seconds_ago), host=host))


def ids(*filters):
    return run("incidents", "--ids", *filters).stdout.split()


def task(rank, step="0", job="77"):
    return Job(("python",), "key", 1, slurm_job=job, slurm_step=step, rank=rank)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([], ["new", "ecc", "old"]),
        (["--cause=hardware"], ["ecc"]),
        (["--gpu=1"], ["ecc"]),
        (["--gpu=gpu-0", "--since=2d"], ["new"]),
        (["--host=node2"], ["old"]),
        (["--job=77"], ["new"]),
        (["--limit=2"], ["new", "ecc"]),
    ],
)
def test_filters(filters, expected):
    save("old", 500_000, host="node2.example.org")
    save("ecc", 7200, xids=[48], on=1)
    save("new", 60, crashes.TYPO, job=task(0))
    assert ids(*filters) == expected


def test_a_slurm_jobs_tasks_are_one_incident_that_names_the_first_rank_node_and_gpu():
    save("echo-with-a-fast-clock", 101, crashes.PEER_LOST, job=task(0))
    save("first", 100, host="node2", on=3, job=task(11))
    save("second", 99.5, host="node3", job=task(17))
    save("timed-out", -500, crashes.PEER_LOST, job=task(1))
    save("next-step", 90, crashes.TYPO, job=task(0, step="1"))
    save("another-job", 100, job=task(0, job="78"))
    assert sorted(ids()) == ["another-job", "first", "next-step"]
    assert "job 77: rank 11 on node2, GPU 3  (4 tasks)" in run("incidents").stdout
    listed = next(each for each in json.loads(run("incidents", "--json").stdout)["incidents"] if each["id"] == "first")
    assert "4 tasks on 3 nodes; the cause is with rank 11 on node2, GPU 3" in listed["evidence"][0]["text"]
    assert json.loads(run("incidents", "first", "--json").stdout)["incidents"] == [listed]


def test_a_hardware_fault_speaks_for_its_job_even_if_it_was_told_last():
    save("fault", 100, job=task(0))
    save("ecc", 98, host="node2", xids=[48], job=task(9))
    assert ids() == ["ecc"]
    assert ids("--job=77", "--host=node1", "--cause=hardware") == []


@pytest.mark.parametrize("watched", [99.9, 100.1])
def test_one_crash_seen_by_run_and_by_watch_is_listed_once_but_a_rerun_is_not(watched):
    save("run", 100, job=Job(key="key"))
    save("watch", watched)
    save("rerun", 98, job=Job(key="key"))
    assert ids() == ["rerun", "run"]


def test_one_incident_by_part_of_its_id_or_by_its_file_and_log_text_stays_text():
    save("20260301-120000-abc123", 5, "RuntimeError: CUDA error: unknown error", host="\x1b]0;title\x07[bold]")
    shown = run("incidents", "abc1").stdout
    assert shown == run("incidents", Store().paths()[0]).stdout
    assert "unknown error" in run("incidents", "abc1", "--markdown").stdout
    assert "\x1b" not in shown + run("incidents").stdout


def test_an_empty_history_says_so():
    assert "No incidents" in run("incidents").stdout
    assert json.loads(run("incidents", "--json").stdout) == {"schema": 1, "incidents": [], "notices": []}


@pytest.mark.parametrize("arguments", [["nothing"], ["--since=yesterday"], ["--json", "--ids"], ["missing.json"]])
def test_bad_usage(arguments):
    result = run("incidents", *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
