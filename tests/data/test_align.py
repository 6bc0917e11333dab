"""Alignment finds each variant and its direction, or drops it with the reason."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from betahat import InputError, Study, align
from betahat.data.harmonise import candidates
from betahat.data.harmonise.align import match_variants

A, B = pl.col("effect_allele"), pl.col("other_allele")


def variants(count=200, seed=0):
    """Variants with a z each. A third are A/T or C/G, and every frequency is far from a half."""
    rng = np.random.default_rng(seed)
    pairs = rng.choice(["AG", "TC", "CA", "GT", "AT", "GC"], count)
    return pl.DataFrame(
        {
            "id": [f"rs{i}" for i in range(count)],
            "chrom": np.sort(rng.choice(["1", "X"], count)),
            "pos": np.cumsum(rng.integers(1, 4000, count)),
            "effect_allele": [pair[0] for pair in pairs],
            "other_allele": [pair[1] for pair in pairs],
            "frequency": 0.5 + rng.choice([-1, 1], count) * rng.uniform(0.15, 0.45, count),
            "z": rng.standard_normal(count),
        }
    )


OURS = variants()
PALINDROMIC = OURS.select((A + B).is_in(["AT", "GC"])).to_series()


def where(mask, table, **changes):
    return table.with_columns(
        pl.when(pl.Series(mask)).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )


def swapped(table, mask):
    return where(mask, table, effect_allele=B, other_allele=A, z=-pl.col("z"), frequency=1 - pl.col("frequency"))


def flipped(table, mask):
    complement = dict(zip("ACGT", "TGCA", strict=True))
    return where(mask, table, effect_allele=A.replace(complement), other_allele=B.replace(complement))


def aligned(table, ours=OURS):
    return align(Study.from_frame(table), ours)


@given(st.integers(0, 2**32), st.sampled_from([0, 0.5, 1]), st.sampled_from([(), ("id",), ("chrom", "pos")]))
def test_swaps_strands_and_order_change_nothing(seed, other_strand, lacking):
    rng = np.random.default_rng(seed)
    theirs = flipped(swapped(OURS, rng.random(200) < 0.5), rng.random(200) < other_strand)
    table = aligned(theirs[rng.permutation(200)].drop(lacking)).table
    assert table.select(OURS.columns).drop("frequency").equals(OURS.drop("frequency"))
    assert table["frequency"].to_numpy() == pytest.approx(OURS["frequency"].to_numpy())


@pytest.mark.parametrize("lacking", [(), ("chrom", "pos")])
def test_tables_in_pieces_are_compared_a_slice_at_a_time(lacking, monkeypatch):
    monkeypatch.setattr(candidates, "_PAIRS_AT_ONCE", 23)
    rng = np.random.default_rng(1)
    theirs = flipped(swapped(OURS, rng.random(200) < 0.5), rng.random(200) < 0.5)
    order = rng.permutation(200)[:150]
    in_pieces = [pl.concat(table.iter_slices(17), rechunk=False) for table in (theirs[order].drop(lacking), OURS)]
    match = match_variants(*in_pieces, "study")
    assert match.ours.tolist() == sorted(order) == order[match.theirs].tolist()
    assert np.array_equal(theirs["z"].gather(match.ours) * match.sign, OURS["z"].gather(match.ours))


@pytest.mark.parametrize("reverse", [False, True])
def test_palindromic_snps_follow_a_single_strand_without_frequencies(reverse):
    assert aligned(flipped(OURS, [reverse] * 200).drop("frequency")).table["z"].equals(OURS["z"])


def test_palindromic_snps_of_mixed_strands_need_frequencies_unless_unsigned():
    mixed = flipped(OURS, np.arange(200) % 2 == 0).drop("frequency")
    study = aligned(mixed)
    assert study.table["z"].equals(OURS["z"].set(PALINDROMIC, None))
    assert study.dropped.select("id", "reason").rows() == [
        (name, "A/T or C/G SNP of unknown strand") for name in OURS["id"].filter(PALINDROMIC)
    ]
    assert aligned(mixed.drop("z").with_columns(p=0.5)).table["z"].count() == 200


def test_a_file_forced_onto_one_strand_by_its_alleles():
    assert aligned(flipped(OURS, PALINDROMIC.to_numpy() & (np.arange(200) % 2 == 0))).table["z"].equals(OURS["z"])


def test_a_reversed_file_is_refused_but_minor_frequencies_are_not():
    with pytest.raises(InputError, match="reverse of the reference's"):
        aligned(OURS.with_columns(effect_allele=B, other_allele=A))
    table = aligned(OURS.with_columns(frequency=0.5 - (pl.col("frequency") - 0.5).abs())).table
    assert table["z"].equals(OURS["z"])
    assert table["frequency"].count() == 0


def test_chromosome_spellings():
    theirs = OURS.drop("id").with_columns(pl.col("chrom").replace({"1": "chr1", "X": "23"}))
    assert aligned(theirs).table["z"].equals(OURS["z"])


def test_another_build_is_matched_by_id_or_refused():
    ours = variants(20_000)
    moved = ours.with_columns(pl.col("pos") + 123_457)
    assert 0 < len(moved.join(ours, on=["chrom", "pos"])) < 50
    study = aligned(moved, ours)
    assert study.table["z"].equals(ours["z"])
    assert "another genome build" in " ".join(study.reading)
    for lacking in (["id"], ["id", "effect_allele", "other_allele"]):
        with pytest.raises(InputError, match="another genome build"):
            aligned(moved.drop(lacking), ours)


@pytest.mark.parametrize("unmoved", [0.16, 0.6])
@pytest.mark.parametrize(("their_step", "our_step"), [(1, 1), (1, 9), (9, 1)])
def test_a_build_that_keeps_some_positions_is_refused(unmoved, their_step, our_step):
    dense = variants(3000)
    moved = where(np.arange(3000) > 3000 * unmoved, dense, pos=pl.col("pos") + 395_001)[::their_step]
    with pytest.raises(InputError, match=r"another genome build .*\+395,001 bp"):
        aligned(moved.drop("id"), dense[::our_step])
    assert aligned(moved, dense[::our_step]).table["z"].count() == len(dense[:: max(their_step, our_step)])


def test_positions_that_count_from_zero_are_named():
    with pytest.raises(InputError, match="counts positions from 0"):
        aligned(OURS.drop("id").with_columns(pl.col("pos") - 1))


def test_ids_of_another_kind_are_named():
    ours = where(np.arange(200) >= 30, OURS, id=pl.format("{}:{}", "chrom", "pos"))
    with pytest.raises(InputError, match=r"only 30 of its 200 .* ids are of another kind"):
        aligned(OURS.drop("chrom", "pos"), ours)


def test_matches_are_counted_against_the_whole_file():
    study = aligned(where(np.arange(200) < 50, OURS, z=None))
    assert "150 of its 200 variants" in " ".join(study.reading)


def test_partial_overlap_is_normal():
    dense = variants(20_000)
    assert aligned(dense.drop("id"), dense[::500]).table["z"].equals(dense["z"][::500])
    assert aligned(dense.drop("id")[:30], dense).table["z"].count() == 30
    assert aligned(dense.drop("id")[::7], dense[::5]).table["z"].count() == len(dense[::35])
    assert aligned(dense.drop("id"), dense.filter(chrom="X")).table["z"].null_count() == 0
    with pytest.raises(InputError, match="no variant is in the reference"):
        aligned(dense[:100], dense[100:])


def test_repeats_merge_and_conflicts_drop():
    extra = [OURS[0], OURS[1].with_columns(z=9.0), OURS[2].with_columns(other_allele=pl.lit("ACC"), z=9.0)]
    study = aligned(pl.concat([*extra, OURS]))
    assert study.table["z"].to_list() == [OURS["z"][0], None, *OURS["z"][2:]]
    assert sorted(study.dropped.select("id", "reason").rows()) == [
        ("rs0", "repeated or conflicting rows"),
        *[("rs1", "repeated or conflicting rows")] * 2,
        ("rs2", "alleles differ from the reference"),
    ]


def sites(*rows):
    table = pl.DataFrame([row.split() for row in rows], ["pos", "effect_allele", "other_allele"], orient="row")
    return table.with_columns(pl.col("pos").cast(int), chrom=pl.lit("1"), id=pl.lit("."))


def test_multiallelic_sites_and_indels():
    ours = sites("1 G A", "1 C A", "2 AT A", "2 A AT", "3 CTT C", "4 G GA", "5 T TC")
    match = match_variants(sites("1 A C", "1 G A", "2 A AT", "3 C CTT", "4 I D", "5 - C"), ours, "theirs")
    assert list(zip(match.theirs, match.ours, match.sign, strict=True)) == [
        (1, 0, 1), (0, 1, -1), (2, 3, 1), (3, 4, -1), (4, 5, -1), (5, 6, 1),
    ]  # fmt: skip
    bare = match_variants(ours.select("chrom", "pos").unique(maintain_order=True), ours, "theirs")
    assert (bare.ours.tolist(), bare.sign.tolist()) == ([4, 5, 6], [0, 0, 0])


def test_only_the_effect_allele():
    assert aligned(swapped(OURS, np.arange(200) % 3 == 0).drop("other_allele")).table["z"].equals(OURS["z"])


def test_placeholder_alleles_lose_the_sign_and_wrong_alleles_are_refused():
    study = aligned(OURS, OURS.with_columns(effect_allele=pl.lit("A1"), other_allele=pl.lit("A2")))
    assert not study.signed
    assert study.table["z"].equals(OURS["z"].abs())
    with pytest.raises(InputError, match="alleles differ"):
        aligned(OURS.with_columns(other_allele=pl.lit("ACC")))


def test_unplaced_and_unnamed_variants():
    ours = where(np.arange(200) % 2 == 0, OURS, id=pl.lit("."))
    ours = where(np.arange(200) % 2 == 1, ours, pos=None)
    assert aligned(OURS, ours).table["z"].equals(OURS["z"])


def test_positions_that_recur_on_many_scaffolds_pair_only_within_each():
    """Pairing by position alone would make 400 million candidates."""
    table = variants(20_000).with_columns(id=None, chrom=pl.format("scaffold{}", pl.row_index()), pos=1)
    match = match_variants(table.reverse(), table, "study")
    assert match.theirs.tolist() == list(range(20_000))[::-1]
