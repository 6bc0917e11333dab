"""The packed store and its kernels, against dense NumPy."""

import copy
import ctypes
import gc
import mmap
import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from betahat import Genotypes, InputError
from betahat.data.store import Store
from betahat.data.variants import numbered_people, numbered_variants
from betahat.kernels.missing import missing_gram
from betahat.parallel import Workers


def dense(people, variants, dosage=False, missing=0.1, seed=0):
    rng = np.random.default_rng(seed)
    shape = people, variants
    copies = rng.integers(0, 255, shape) / 127 if dosage else rng.integers(0, 3, shape).astype(float)
    return np.where(rng.random(shape) < missing, np.nan, copies)


def check_against(genotypes, copies):
    rng = np.random.default_rng(1)
    people, variants = copies.shape
    missing = np.isnan(copies)
    mean = np.nansum(copies, axis=0) / np.maximum((~missing).sum(axis=0), 1)
    centred = np.where(missing, 0, copies - mean)
    np.testing.assert_allclose(genotypes.to_array(), copies, atol=1e-6)
    np.testing.assert_allclose(genotypes.moments.mean, mean, atol=1e-6)
    np.testing.assert_allclose(genotypes.moments.variance, centred.var(axis=0), atol=1e-5)
    np.testing.assert_array_equal(genotypes.moments.missing, missing.sum(axis=0))
    tables = genotypes.tables(mean, mean)
    vectors = rng.normal(size=(people, 3))
    weights = rng.normal(size=(variants, 2)) * (rng.random((variants, 2)) < 0.7)
    np.testing.assert_allclose(genotypes.dot(tables, vectors), centred.T @ vectors, atol=1e-4)
    np.testing.assert_allclose(genotypes.combine(tables, weights), centred @ weights, atol=1e-4)
    rows = genotypes.unpack(tables, slice(None)).astype(float)
    np.testing.assert_allclose(rows @ rows.T, centred.T @ centred, atol=1e-3)
    stored, gram = np.zeros((len(genotypes.mask), 8)), np.empty((variants, 8, 8))
    stored[genotypes.columns, :3] = vectors
    missing_gram(genotypes.kernel_rows(tables), stored, gram)
    expected = np.einsum("ij,ia,ib->jab", missing, vectors, vectors)
    np.testing.assert_allclose(gram[:, :3, :3], expected, atol=1e-10)


@pytest.mark.parametrize("dosage", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (3, 65), (17, 257), (255, 5), (256, 64), (257, 63), (1030, 9), (5200, 3)])
def test_products_at_awkward_sizes(shape, dosage):
    copies = dense(*shape, dosage)
    check_against(Genotypes.from_array(copies), copies)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the other tests run the portable form")
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["portable", "avx2"])
@pytest.mark.long
def test_products_on_other_processors(features):
    if features and not np._core._multiarray_umath.__cpu_features__["AVX2"]:
        pytest.skip("this processor lacks AVX2")
    check = "import test_genotypes as t; t.test_nothing_is_read_past_the_end_of_the_buffer(256)"
    environment = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parent, env=environment, check=True)


@given(st.integers(1, 600), st.integers(0, 2**16))
def test_small_integers_pack_as_floats_do(people, seed):
    copies = np.random.default_rng(seed).integers(-2, 3, (5, people), np.int8)
    np.testing.assert_array_equal(Store.pack(copies).data, Store.pack(copies.astype(float)).data)


@given(st.integers(2, 600), st.integers(1, 70), st.integers(0, 2**16))
def test_shuffled_subsets_of_mixed_stores(people, variants, seed):
    rng = np.random.default_rng(seed)
    parts = [dense(people, variants, dosage, seed=seed) for dosage in (False, True, False)]
    genotypes = Genotypes.from_stores(
        [Store.pack(part.T) for part in parts], numbered_variants(3 * variants), numbered_people(people)
    )
    who, which = rng.permutation(people)[: people // 2], rng.permutation(3 * variants)[: 2 * variants]
    check_against(genotypes.take_variants(which).take_people(who), np.hstack(parts)[np.ix_(who, which)])


@pytest.mark.parametrize("people", [1, 5, 130, 300])
def test_nothing_is_read_past_the_end_of_the_buffer(people):
    """The rows end where an unreadable page begins."""
    copies = dense(people, 40)
    rows = Store.pack(copies.T).data[:, : -(-people // 4)]
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    data = memory[mmap.PAGESIZE - rows.size : mmap.PAGESIZE].reshape(rows.shape)
    data[:] = rows
    genotypes = Genotypes.from_stores([Store(data, people)], numbered_variants(40), numbered_people(people))
    check_against(genotypes, copies)
    list(genotypes.stream(lambda span: None, Workers(1)))
    np.testing.assert_array_equal(data, rows)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_reads_its_own_memory(clone):
    copies = dense(300, 20)
    original = Genotypes.from_array(copies)
    original.to_array()
    twin = clone(original)
    original.stores[0].data[:] = 0
    del original
    gc.collect()
    check_against(twin, copies)


def test_threads_change_no_sum():
    genotypes = Genotypes.from_array(dense(20, 20_000))
    weights = np.random.default_rng(0).normal(size=(20_000, 1))
    one, three = (genotypes.combine(genotypes.standardised, weights, Workers(count)) for count in (1, 3))
    np.testing.assert_array_equal(one, three)
    parts = genotypes.stream(lambda span: genotypes.part(span).to_array(), Workers(2))
    np.testing.assert_array_equal(np.hstack(list(parts)), genotypes.to_array())


def test_constant_and_uncalled_variants_standardise_to_zero():
    genotypes = Genotypes.from_array(np.tile([0, 2, 0.7, np.nan], (500, 1)))
    assert not genotypes.unpack(genotypes.standardised, slice(None)).any()


def test_what_is_left_out_is_listed():
    genotypes = Genotypes.from_array(dense(3, 3)).take_variants([0, 2], "rare").take_people([1, 2], "ill")
    assert genotypes.dropped.drop("source").rows() == [
        ("variant", "snp2", "rare"),
        ("person", "person1", "ill"),
    ]


@pytest.mark.parametrize("kind", [np.int8, float])
def test_counts_above_two_are_refused(kind):
    with pytest.raises(InputError, match="found the value 3"):
        Genotypes.from_array(np.array([[0, 3]], kind))
