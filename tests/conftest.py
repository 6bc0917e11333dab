import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Two processes share the cores, and BLAS's idle threads would spin on them. NumPy has not been imported yet.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

FIRST = (
    "tests/cli/test_docs.py",
    "tests/formats/text",
    "tests/formats/sumstats",
    "tests/formats/ld",
    "tests/analyses/test_qc",
    "tests/analyses/test_meta",
    "tests/analyses/test_simulate",
    "tests/analyses/test_ldsc",
    "tests/analyses/test_ld_masking",
    "tests/analyses/test_evaluate",
    "tests/formats/genotypes",
)
"""One process compiles the fit's kernels for the manual, while the other tests what needs none of them."""

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: next((k for k, start in enumerate(FIRST) if item.nodeid.startswith(start)), len(FIRST)))


def pytest_collection_finish():
    """Spare the garbage collector from walking all the libraries' objects again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI every tool and all data are there, so a test that is skipped because it needs one fails."""
    report = yield
    if os.environ.get("CI") and report.skipped and "needs" in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
    return report
