"""Shrinkage removes a panel's noise, and not the LD of a population with few founders."""

import numpy as np
import pytest
from panels import linked_copies, panel

import betahat
from betahat.kernels import UNIT

EVERY_20_KB = 20_000 * np.arange(1, 601)


def test_ld_that_ends_soon_gets_the_usual_shrinkage():
    ld = betahat.build_ld(panel(linked_copies(300, [600], switch=0.2), pos=EVERY_20_KB))
    assert ld.settings["shrink"] == 1


def test_ld_that_reaches_megabases_is_kept():
    """The usual weight at 1.3 Mb would be 1/e."""
    copies = linked_copies(300, [600], switch=0.005)
    ld = betahat.build_ld(panel(copies, pos=EVERY_20_KB))
    block = int(np.diff(ld.bounds).argmax())
    own = np.corrcoef(copies[:, ld.span(block)].T)
    assert ld.blocks[block][0, 65] / UNIT == pytest.approx(own[0, 65], rel=0.05)


def test_real_mice_need_little_shrinkage_and_europeans_all(shared):
    mice, people = (betahat.read_genotypes(shared / name) for name in ("mouse_hs/mouse_hs1940", "1kg_eur503/chr22"))
    assert betahat.build_ld(mice.take_variants(np.arange(900))).settings["shrink"] < 0.1
    assert betahat.build_ld(people.take_variants(np.arange(2500))).settings["shrink"] == 1
