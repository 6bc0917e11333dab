"""Interrupted work resumes, repeats nothing that it saved, and ends as if it had never stopped."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jobs
import pytest
from cohorts import betahat as run

from betahat import Checkpoints, InputError, Workers
from betahat.formats import checkpoints as checkpoint_folder
from betahat.parallel.freezing import Held


class Counted(Checkpoints):
    """Saves at every chance, and is interrupted just after save number `last`."""

    def __init__(self, folder, last=None):
        super().__init__(folder, every=0)
        self.saves, self.last = 0, last

    def save(self, key, state, held):
        super().save(key, state, held)
        self.saves += 1
        if self.saves == self.last:
            raise KeyboardInterrupt


def saves_of(job, folder, last=None):
    checkpoints = Counted(folder, last)
    return job(Workers(1, checkpoints=checkpoints)), checkpoints.saves


def interrupt(job, folder, last):
    with pytest.raises(KeyboardInterrupt):
        saves_of(job, folder, last)


@pytest.mark.parametrize("name", [name for name in jobs.JOBS if name != "replicates"])
def test_a_job_resumes_to_the_same_result(name, tmp_path):
    job = jobs.JOBS[name]
    _, whole = saves_of(job, tmp_path / "whole")
    first = max(1, whole // 3)
    interrupt(job, tmp_path / "parts", first)
    interrupt(job, tmp_path / "parts", first)
    found, rest = saves_of(job, tmp_path / "parts")
    assert jobs.same(found, jobs.expected(name))
    assert rest == whole - 2 * first


def test_other_options_or_data_never_pick_up_a_checkpoint(tmp_path):
    interrupt(jobs.JOBS["study"], tmp_path, 2)
    assert jobs.same(saves_of(jobs.JOBS["ash"], tmp_path)[0], jobs.expected("ash"))
    assert jobs.same(saves_of(jobs.JOBS["cohort"], tmp_path)[0], jobs.expected("cohort"))
    reseeded = jobs.JOBS["study"](Workers(1, checkpoints=Counted(tmp_path)), seed=1)
    assert jobs.same(reseeded, jobs.JOBS["study"](Workers(1), seed=1))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:999] + b"!" + data[1000:], lambda _: b""]
)
def test_a_damaged_checkpoint_counts_as_none(tmp_path, damage):
    checkpoints = Counted(tmp_path)
    checkpoints.save("key", bytes(2000), Held())
    assert checkpoints.load("key", Held()) == bytes(2000)
    (path,) = checkpoints.files()
    path.write_bytes(damage(path.read_bytes()))
    assert checkpoints.load("key", Held()) is None


def test_checkpoints_are_private_and_another_users_are_not_opened(tmp_path, monkeypatch):
    checkpoints = Counted(tmp_path / "new")
    checkpoints.save("key", "state", Held())
    assert not any(path.stat().st_mode & 0o077 for path in (checkpoints.folder, *checkpoints.files()))
    monkeypatch.setattr(os, "getuid", lambda: checkpoints.folder.stat().st_uid + 1)
    assert checkpoints.load("key", Held()) is None


def test_success_removes_the_checkpoints_and_nothing_else(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with Counted(tmp_path) as checkpoints:
        checkpoints.save("key", "state", Held())
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_short_job_saves_nothing(tmp_path):
    jobs.JOBS["study"](Workers(1, checkpoints=Checkpoints(tmp_path / "none")))
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("name", ["study", "study by vb", "selection", "folds", "gene sets", "traits"])
def test_no_key_is_computed_until_there_is_something_to_load_or_save(name, tmp_path, monkeypatch):
    jobs.panel()
    monkeypatch.setattr("betahat.parallel.checkpointing.Checkpoint._key", property(lambda _: pytest.fail("a key")))
    monkeypatch.setattr("betahat.model.evidence.source.Source.key", property(lambda _: pytest.fail("a hash")))
    jobs.JOBS[name](Workers(1))
    jobs.JOBS[name](Workers(1, checkpoints=Checkpoints(tmp_path, every=3600)))


def test_a_checkpoint_made_by_other_code_is_not_opened(tmp_path, monkeypatch):
    def checkpoints_of(installation, source):
        package = tmp_path / installation
        (package / "inference").mkdir(parents=True)
        (package / "inference" / "chain.py").write_text(source)
        monkeypatch.setattr(checkpoint_folder, "_PACKAGE", package)
        return Counted(tmp_path / "saved")

    checkpoints_of("first", "class Chain: ...").save("key", "state", Held())
    assert checkpoints_of("same", "class Chain: ...").load("key", Held()) == "state"
    assert checkpoints_of("edited", "class Chains: ...").load("key", Held()) is None


STOPPED_AFTER_A_SAVE = """
import signal, sys
from betahat import Checkpoints
from betahat.cli import main
save, stop = Checkpoints.save, int(sys.argv.pop())
Checkpoints.save = lambda *given: (save(*given), signal.raise_signal(stop))
main()
"""


@pytest.mark.long
def test_a_command_resumes_after_a_time_limit_and_a_kill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(*["simulate", "--people", "200", "--variants", "300", "--causal", "3", "--studies", "1", "--out", "sim"])
    fit = ["fit", "--sumstats", "sim/study1.tsv.gz", "--ld", "sim/cohort", "--checkpoint-every", "0", "--out"]
    run(*fit, "whole")

    def stopped(number):
        words = [sys.executable, "-c", STOPPED_AFTER_A_SAVE, *fit, "parts", str(number.value)]
        return subprocess.run(words, capture_output=True, text=True)

    ended = stopped(signal.SIGTERM)
    assert (ended.returncode, "Run the same command to resume" in ended.stderr) == (143, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["parts.checkpoint", "sim", "whole"]
    killed = stopped(signal.SIGKILL)
    assert (killed.returncode, "resuming" in killed.stderr, Path("parts").exists()) == (-9, True, False)
    run(*fit, "parts")
    assert Path("parts/variants.tsv").read_bytes() == Path("whole/variants.tsv").read_bytes()
    assert not Path("parts.checkpoint").exists()


def test_a_full_disk_costs_the_checkpoint_and_not_the_work(tmp_path, monkeypatch):
    warned = []
    checkpoints = Checkpoints(tmp_path, 0, warned.append)
    checkpoints.save("key", "earlier", Held())

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Held, "freeze", full)
    checkpoints.save("key", "later", Held())
    assert jobs.same(jobs.JOBS["study"](Workers(1, checkpoints=checkpoints)), jobs.expected("study"))
    assert ["No space left" in text for text in warned] == [True]
    assert (checkpoints.load("key", Held()), len(checkpoints.files())) == ("earlier", 1)


@pytest.mark.parametrize("every", [-1, float("nan"), "60", None, True])
def test_an_interval_that_is_no_time_is_refused(tmp_path, every):
    with pytest.raises(InputError, match="checkpoint interval"):
        Checkpoints(tmp_path, every)


def test_ctrl_c_stops_long_pieces_at_their_next_step():
    steps = []

    def fold(number, workers):
        for step in range(100):
            workers.map(time.sleep, [0.02])
            steps.append(step)
            if (number, step) == (0, 2):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)  # As Polars leaves it.
    try:
        with pytest.raises(KeyboardInterrupt):
            list(Workers(2).distribute(fold, range(2)))
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert max(steps) < 99
