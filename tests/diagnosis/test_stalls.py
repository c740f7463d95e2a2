import pytest

from gpumon.events import LogGrew
from tests.diagnosis.scenario import Scenario


def training(use, pause=1, writes=6, **readings):
    scenario = Scenario(gpus=len(use))
    for index, utilization in enumerate(use):
        scenario.start_job(40 + index, on=index, group="ranks of 1", rank=index + 4)
        scenario.readings[index] |= {"utilization": utilization, **readings}
    for _ in range(writes):
        scenario.wait(pause)
        scenario.send(LogGrew(scenario.now, "job.log"))
    return scenario


@pytest.mark.parametrize(
    ("use", "odd", "words"),
    [
        ([100, 100, 0, 100], 2, "GPU 2 (rank 6) is idle while the other 3 are pinned"),
        ([0, 100, 0], 1, "GPU 1 (rank 5) is pinned at 100% while the other 2 are idle"),
        ([0], 0, "GPU 0 (rank 4) is idle"),
    ],
)
def test_a_stall_is_told_once_and_names_the_odd_rank(use, odd, words):
    scenario = training(use)
    scenario.wait(110)
    assert scenario.told("notice") == []
    scenario.wait(1000)
    (notice,) = scenario.told("notice")
    assert (notice.stall, notice.gpu.index) == (True, odd)
    assert words in notice.summary


@pytest.mark.parametrize(
    "job",
    [
        {"use": [70]},
        {"use": [100], "power": 650, "power_limit": 700},
        {"use": [0], "pause": 200},
        {"use": [0], "writes": 2},
        {"use": [None]},
    ],
)
def test_a_quiet_job_that_is_working_or_always_slow_is_no_stall(job):
    scenario = training(**job)
    scenario.wait(900)
    assert scenario.told("notice") == []


def test_a_job_that_has_finished_is_no_stall():
    scenario = training([0])
    scenario.readings[0]["processes"] = ()
    scenario.wait(900)
    assert scenario.told("notice") == []
