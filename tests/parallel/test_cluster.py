"""A Dask cluster of worker processes on loopback gives what threads give, bit for bit."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jobs
import pytest
from cohorts import betahat as run
from distributed import Client, LocalCluster

from betahat import Cluster, InputError, Workers

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def address():
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, silence_logs=50, **where) as local:
        yield local.scheduler_address


@pytest.fixture(scope="module")
def cluster(address):
    with Cluster(address) as connection:
        yield connection


class Watched:
    """Counts the pieces sent. The first worker to start piece number `fatal` is killed while it works."""

    def __init__(self, cluster, fatal=None, mark=None):
        self.cluster, self.threads, self.fatal, self.mark = cluster, cluster.threads, fatal, mark
        self.sent, self.lock = 0, threading.Lock()

    def call(self, work, item, threads, held):
        with self.lock:
            self.sent += 1
            mark = self.mark if self.sent == self.fatal else None

        def mortal(item, threads):
            result = work(item, threads)
            if mark and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return self.cluster.call(mortal, item, threads, held)


def test_pieces_run_in_every_worker_process_and_come_back_in_order(cluster):
    def work(item, workers):
        time.sleep(0.05)
        return item, os.getpid()

    items, processes = zip(*Workers(cluster=cluster).distribute(work, range(8)), strict=True)
    assert items == tuple(range(8))
    assert len(set(processes) - {os.getpid()}) == 2


@pytest.mark.parametrize("name", jobs.JOBS)
def test_results_equal_those_of_threads(cluster, name):
    wanted, watched = jobs.expected(name), Watched(cluster)
    assert jobs.same(jobs.JOBS[name](Workers(1, cluster=watched)), wanted)
    assert watched.sent >= 2


@pytest.mark.parametrize(("name", "fatal"), [("ld", 2), ("study", 4)])
def test_a_worker_killed_midway_changes_nothing(cluster, name, fatal, tmp_path):
    watched = Watched(cluster, fatal, tmp_path / "killed")
    assert jobs.same(jobs.JOBS[name](Workers(1, cluster=watched)), jobs.expected(name))
    assert watched.mark.exists()


def test_bad_input_on_a_worker_is_the_same_error(cluster):
    def work(item, workers):
        raise InputError("no good")

    with pytest.raises(InputError, match=r"^no good$"):
        list(Workers(cluster=cluster).distribute(work, range(3)))


def test_commands_take_an_address_or_a_scheduler_file(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scheduler.json").write_text(f'{{"address": "{address}"}}')
    small = "simulate --people 50 --variants 100 --causal 5"
    said = run(*f"{small} --seed 8 --out alone".split())
    assert said == "alone: 50 people, 1,000 more to test in, and 100 variants\n"
    for out, where in ("a", address), ("b", "scheduler.json"):
        run(*f"{small} --seed 7 --replicates 2 --cluster {where} --out {out}".split())
        assert Path(out, "seed8/cohort.bed").read_bytes() == Path("alone/cohort.bed").read_bytes()
        assert Path(out, "seed7/cohort.bed").read_bytes() != Path("alone/cohort.bed").read_bytes()


@pytest.mark.parametrize("given", ["", "scheduler.json", "node"])
def test_what_is_no_address_is_refused_without_connecting(given):
    with pytest.raises(InputError, match="expected an address"):
        Cluster(given)


@pytest.mark.parametrize("text", ["", "hello", "{}", "[1]", '{"address": null}'])
def test_a_file_that_names_no_scheduler_is_refused_without_connecting(text, tmp_path):
    (tmp_path / "scheduler.json").write_text(text)
    with pytest.raises(InputError, match="expected an address"):
        Cluster(tmp_path / "scheduler.json")


def test_closing_ends_a_wait_for_workers(address, monkeypatch):
    asked = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with Cluster(address) as connection:
            monkeypatch.setattr(Client, "nthreads", lambda _: asked.set() or {})
            waiting = pool.submit(connection.threads)
            asked.wait(10)
        with pytest.raises(InputError, match="connection to the scheduler was lost"):
            waiting.result(10)


def test_an_error_of_the_work_is_raised_as_itself_and_not_tried_again(cluster, tmp_path):
    def work(item, workers):
        with (tmp_path / "attempts").open("a") as file:
            file.write("x")
        (tmp_path / "absent").read_text()

    with pytest.raises(FileNotFoundError, match="absent"):
        list(Workers(cluster=cluster).distribute(work, [0]))
    assert (tmp_path / "attempts").read_text() == "x"
