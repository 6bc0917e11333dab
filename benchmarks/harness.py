"""Timing whole processes, and printing a result beside its target."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BETAHAT = [sys.executable, "-m", "betahat"]


class Timing(NamedTuple):
    seconds: float
    megabytes: float = float("nan")


def run(command, **options):
    """Run a command to its end. Peak resident memory, mapped pages included, comes from GNU time."""
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder) / "usage"
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", usage, *map(str, command)], capture_output=True, text=True, **options
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return Timing(seconds, int(usage.read_text().split()[-1]) / 1000)


def report(job, ours, peer, target, memory=None):
    """Print one row. `target` is the least peer / ours ratio, and `memory` the most megabytes."""
    ratio = peer.seconds / ours.seconds
    holds = ratio >= target and not (memory and ours.megabytes > memory)
    limit = f" of {memory}" if memory else ""
    print(
        f"{job:<58} {ours.seconds:8.3f} s  peer {peer.seconds:8.3f} s  ratio {ratio:6.2f}  target {target:g}"
        f"  {ours.megabytes:5.0f} MB{limit}  {'ok' if holds else 'MISSED'}",
        flush=True,
    )
    return holds
