"""Scores against a reference panel of several ancestries, beside the truth of simulated populations."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import betahat as run
from cohorts import table
from polars.testing import assert_frame_equal
from populations import drifted

from betahat import Genotypes, InputError, score, write_bed
from betahat.report.score_page import score_page

COPIES, POPULATION = drifted([300, 300, 300, 40], 3000, 0.06)
EVERYONE = Genotypes.from_array(COPIES)
NAMES = np.array(list("ABCD"))[POPULATION]
IN_PANEL = (np.arange(940) % 2 == 0) & (POPULATION < 3)
IS_NEW = ~IN_PANEL & (POPULATION < 3)
PANEL, NEW = EVERYONE.take_people(IN_PANEL), EVERYONE.take_people(IS_NEW)
FREQUENCY = [COPIES[k == POPULATION].mean(axis=0) / 2 for k in range(2)]
HETEROZYGOSITY = [2 * f * (1 - f) for f in FREQUENCY]
_SIZES = np.where(HETEROZYGOSITY[1] > 1.5 * HETEROZYGOSITY[0], 4, 1)
BETA = _SIZES * np.random.default_rng(0).normal(size=3000) + 2 * (FREQUENCY[1] - FREQUENCY[0])
"""The score is far higher in the second population, and varies more there."""
WEIGHTS = EVERYONE.variants.with_columns(beta=BETA, frequency=FREQUENCY[0])


def scored(genotypes, **options):
    return score(genotypes, WEIGHTS, **{"reference": PANEL, "groups": NAMES[IN_PANEL]} | options)


def assert_standard(found, used=slice(None)):
    """Each population's z is what its own members in the panel would give, with no call missing."""
    sums = COPIES[:, used] @ BETA[used]
    members, new = sums[IN_PANEL].reshape(3, -1), sums[IS_NEW].reshape(3, -1)
    by_population = found.table["z"].to_numpy().reshape(3, -1)
    np.testing.assert_allclose(by_population.mean(axis=1), (new - members).mean(axis=1) / members.std(axis=1), atol=0.2)
    np.testing.assert_allclose(by_population.std(axis=1), 1, atol=0.2)
    assert found.table["group"].to_list() == NAMES[IS_NEW].tolist()
    assert not found.table["far"].any()


def test_z_is_standard_in_each_population_and_the_score_is_unchanged():
    found, plain = scored(NEW), score(NEW, WEIGHTS).table
    assert np.ptp(plain["z"].to_numpy().reshape(3, -1).mean(axis=1)) > 1.5
    assert_standard(found)
    assert found.table["score"].equals(plain["score"])
    assert abs(found.table["percentile"][150:300].mean() - 50) < 10
    assert found.ancestry.columns == ["FID", "IID", "group", "far", "PC1", "PC2"]


def test_missing_calls_absent_variants_and_swapped_alleles_do_not_shift_it():
    copies = np.where(np.random.default_rng(1).random((450, 3000)) < 0.4, np.nan, 2 - COPIES[IS_NEW])
    swapped = NEW.variants.with_columns(effect_allele="other_allele", other_allele="effect_allele")
    used = np.arange(3000) % 6 > 0
    assert_standard(scored(Genotypes.from_array(copies, swapped).take_variants(used)), used)


def test_a_small_panel_does_not_shrink_the_projections():
    """With 25 members a population, new samples lie only four fifths as far out as the members do."""
    small = IN_PANEL & (np.arange(940) % 12 == 0)
    exaggerated = WEIGHTS.with_columns(beta=pl.Series(FREQUENCY[1] - FREQUENCY[0]))
    z = score(NEW, exaggerated, reference=EVERYONE.take_people(small)).table["z"].to_numpy()
    np.testing.assert_allclose(z.reshape(3, -1).mean(axis=1), 0, atol=0.6)


def test_a_sample_gets_the_same_alone():
    assert_frame_equal(scored(NEW.take_people([200])).table, scored(NEW).table[200])


def test_an_ancestry_that_the_panel_lacks_is_far():
    rng = np.random.default_rng(0)
    mixed = rng.binomial(1, FREQUENCY[0], (5, 3000)) + rng.binomial(1, FREQUENCY[1], (5, 3000))
    found = scored(Genotypes.from_array(np.vstack([COPIES[900:], mixed, np.full(3000, np.nan)])))
    assert found.table["far"].to_list() == [True] * 45 + [None]
    assert "unreliable: 45" in found.notes[-1]
    found = scored(NEW, reference=PANEL.take_people(slice(150)), groups=None)
    assert found.table["far"].to_list() == [False] * 150 + [True] * 300
    assert "no structure" in found.notes[-2]


def test_sites_that_a_vcf_does_not_list_count_as_reference():
    person = replace(NEW.take_people([200]), other_is_reference=True)
    listed = person.take_variants(person.to_array()[0] > 0)
    assert_frame_equal(scored(listed, absent="reference").table, scored(person).table, abs_tol=1e-4)


def test_too_few_markers_are_reported():
    found = score(NEW.take_variants(slice(100)), WEIGHTS.head(100), reference=PANEL)
    assert found.ancestry is None
    assert "NOT adjusted" in found.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": None}, "give the reference"),
        ({"groups": ["A"]}, "a label for each"),
        ({"groups": [None] * 450}, "every label"),
        ({"groups": PANEL.people.with_columns(a=1, b=2)}, "name its column"),
        ({"groups": pl.DataFrame({"IID": ["person1"] * 2, "group": ["A", "B"]})}, "two groups"),
    ],
)
def test_bad_groups_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        scored(NEW, **options)


def test_the_figures_show_each_group_before_and_after_the_adjustment():
    plots = score_page(scored(NEW)).plots()
    assert list(plots) == ["pc1-pc2", "score-score", "z-score"]

    def means(name):
        lines = plots[name].figure.axes[0].lines
        assert [line.get_label() for line in lines] == ["A (150)", "B (150)", "C (150)"]
        return [np.average(line.get_xdata(), weights=line.get_ydata()) for line in lines]

    np.testing.assert_allclose(means("score-score"), (COPIES[IS_NEW] @ BETA).reshape(3, -1).mean(axis=1), atol=2)
    np.testing.assert_allclose(means("z-score"), 0, atol=0.35)


def test_the_command_takes_groups_and_a_selection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed(PANEL, "panel")
    write_bed(NEW.take_people([0, 200]), "new")
    WEIGHTS.write_csv("weights.csv")
    labels = PANEL.people.with_columns(SuperPop=NAMES[IN_PANEL], Site=np.char.lower(NAMES[IN_PANEL]))
    labels.write_csv("labels.csv")

    def found(*words, status=0):
        common = "score --weights weights.csv --genotypes new --out out.tsv --overwrite --reference"
        said = run(*common.split(), *words, status=status)
        return said if status else table(tmp_path / "out.tsv").select("group", "far").rows()

    assert found("panel", "--groups", "labels.csv,Site") == [("a", False), ("b", False)]
    assert run("plot", "--result", "out.tsv", "--list").split() == ["pc1-pc2"]
    assert found("panel,SuperPop=B", "--groups", "labels.csv") == [("B", True), ("B", False)]
    assert "--groups" in found("panel,SuperPop=B", status=1)
    labels.rename({"FID": "#FID"}).write_csv("panel.psam", separator="\t")
    assert found("panel.bed") == [("A", False), ("B", False)]
    assert found("panel.bed,Site=a", "--groups", "Site") == [("a", False), ("a", True)]
    assert "choose from A, B, C" in found("panel.bed,SuperPop=Z", status=1)
