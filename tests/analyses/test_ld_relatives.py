"""A panel of relatives is trusted as far as its effective size, unless it holds the study's own families."""

import json

import numpy as np
import polars as pl
import pytest
from panels import linked_copies, panel

import betahat
from betahat.model.evidence.panel_error import PanelError

CHROMOSOMES = np.repeat(["1", "2", "3", "4"], 60)


def ld_of_clones(founders, clones):
    copies = linked_copies(founders, [60] * 4, switch=0.9)
    return betahat.build_ld(panel(np.repeat(copies, clones, axis=0), chrom=CHROMOSOMES))


@pytest.fixture(scope="module")
def cloned():
    return ld_of_clones(61, 10)


def test_clones_are_worth_their_founders(cloned):
    """Among m independent samples the mean r² is exactly 1/(m − 1), and repeating them changes no correlation."""
    assert cloned.settings["effective_people"] == pytest.approx(60, rel=0.05)
    assert PanelError.of(cloned).n_samples == cloned.settings["effective_people"]


@pytest.mark.parametrize("samples", [40, 600])
def test_unrelated_samples_count_in_full(samples):
    assert PanelError.of(ld_of_clones(samples, 1)).n_samples == samples


@pytest.mark.parametrize(("distance", "expected"), [(0, 610), (1 / 200, 200), (1 / 20, 60)])
def test_a_study_whose_frequencies_are_near_gets_more_trust(cloned, distance, expected):
    own = cloned.variants["frequency"]
    frequency = (own + (distance * own * (1 - own) / 2).sqrt()).scatter(range(100), None)
    assert PanelError.of(cloned, frequency=frequency).n_samples == pytest.approx(expected, rel=0.05)


def test_a_study_without_frequencies_is_taken_to_be_of_other_families(cloned):
    unknown = pl.repeat(None, len(cloned.variants), dtype=pl.Float64, eager=True)
    assert PanelError.of(cloned, frequency=unknown).n_samples == cloned.settings["effective_people"]


def test_the_effective_size_is_kept_in_a_folder_and_checked(cloned, tmp_path):
    betahat.write_ld(cloned, tmp_path / "ld")
    assert PanelError.of(betahat.read_ld(tmp_path / "ld")).n_samples == cloned.settings["effective_people"]
    manifest = json.loads((tmp_path / "ld/manifest.json").read_text())
    manifest["settings"]["effective_people"] = "few"
    (tmp_path / "ld/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(betahat.InputError, match="damaged"):
        betahat.read_ld(tmp_path / "ld")
