"""A job that is started again into the same log has not survived its crash."""

import pytest

from gpumon.logs.catalog import load_catalog
from gpumon.logs.reader import LogReader
from tests.logs.reading import OUT_OF_MEMORY, only, steps, traceback

CRASH = traceback(OUT_OF_MEMORY)


@pytest.mark.parametrize("final", [True, False])
@pytest.mark.parametrize(
    "log",
    [
        steps(0, 5) + CRASH + steps(0, 10),
        steps(0, 900) + CRASH + "Resuming from last.ckpt\n" + steps(500, 9000),
        "Loading the model\n" + CRASH + "Loading the model\n" + steps(0, 10),
        "2026-03-01 14:00:02 Starting\n" + CRASH + "2026-03-01 14:09:40 Starting\n" + steps(0, 10),
    ],
    ids=["from-step-0", "from-a-checkpoint", "same-opening", "same-opening-later"],
)
def test_a_new_run_leaves_the_crash_an_incident(log, final):
    assert not only(log, final).survived


@pytest.mark.parametrize(
    "log",
    [
        "Loading the model\n" + steps(0, 5) + CRASH + steps(5, 10),
        "epoch 1 step 99 loss 0.3\n" + CRASH + "".join(f"epoch 2 step {n} loss 0.2\n" for n in range(5)),
        steps(0, 5) + CRASH + "Retrying with half the batch\n" + steps(0, 10),
        steps(0, 5) + CRASH.replace("<module>", "try_batch_size") + steps(0, 10),
        "Trying batch size 64\n" + CRASH + "Trying batch size 32\n" + steps(0, 10),
    ],
    ids=["next-step", "next-epoch", "says-so", "caught-in-a-function", "next-trial"],
)
def test_a_job_that_caught_the_error_has_survived_it(log):
    assert only(log).survived


def test_a_growing_log_remembers_the_step_from_before_its_latest_crash():
    reader = LogReader("job.log", load_catalog())
    reader.feed(steps(0, 50).encode())
    reader.forget()
    reader.feed((CRASH + steps(0, 10)).encode())
    assert [crash.survived for crash in reader.crashes()] == [False]
