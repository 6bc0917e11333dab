from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from fits import made_up_fit
from matplotlib.colors import to_rgb
from scipy import stats

import betahat
from betahat.analyses.fit.results import FitData
from betahat.report.canvas import GREY, HALF, ORANGE, SERIES, drawn_at, interval_plot, log_ticks
from betahat.report.locus_plot import LD_COLOURS

GENES = pl.DataFrame(
    [("NEAR", "1", 330_000, 350_000, "+"), ("BELOW", "1", 335_000, 420_000, "-"), ("FAR", "1", 9**7, 9**8, "+")],
    ["gene", "chrom", "start", "end", "strand"],
    orient="row",
)


@pytest.fixture(scope="module")
def fit():
    """Locus 1 is led by snp68, at 1:340,000."""
    lead_ld = pl.DataFrame({"lead": "snp68", "id": ["snp68", "snp69", "snp60", "snp75"], "r2": [1.0, 0.8, 0.6, 0.2]})
    return replace(made_up_fit(), lead_ld=lead_ld, genes=GENES, data=FitData(None, [], {}, [], None))


def with_peak(fit, variant):
    strength = pl.when(pl.col("id") == variant).then(9.0).otherwise("neg_log10_p")
    return replace(fit, variants=fit.variants.with_columns(neg_log10_p=strength))


def points(axes, colour):
    return np.vstack([line.get_xydata() for line in axes.lines if line.get_color() == colour])


def texts(axes):
    return [text.get_text() for text in axes.texts]


def test_the_manhattan_plot_mirrors_p_values_with_pips_and_names_genes(fit):
    above, below = betahat.plot_manhattan(fit).axes
    leads = fit.variants.filter(pl.col("id").is_in(fit.loci["lead"].implode()))
    np.testing.assert_allclose(np.sort(points(above, ORANGE)[:, 1]), leads["neg_log10_p"].sort())
    assert texts(above) == ["NEAR", *fit.loci["lead"][1:]]
    assert below.yaxis_inverted()
    np.testing.assert_allclose(below.lines[-1].get_ydata(), fit.loci["probability"])


def test_a_study_is_plotted_with_its_peaks_and_lambda():
    z = 1.1 * stats.norm.isf((np.arange(1001) + 0.5) / 2002)
    z[[0, 1, 2]] = 80, 70, 9
    pos = np.r_[340_000, 900_000, 90_000_000, np.arange(3, 1001) * 1000]
    study = betahat.Study.from_frame({"id": [f"rs{j}" for j in range(1001)], "chrom": ["1"] * 1001, "pos": pos, "z": z})
    (axes,) = betahat.plot_manhattan(study, genes=GENES).axes
    assert texts(axes) == ["NEAR", "rs2"]
    weaker = (axes.transData - axes.transAxes).transform(points(axes, ORANGE))[:, 1].min()
    assert weaker > 0.15  # Beside p = 1e-1392, a linear axis would put it at 0.014.
    assert texts(betahat.plot_qq(study).axes[0]) == ["λ = 1.210"]


def test_leads_that_look_like_one_peak_share_a_label():
    pos = np.r_[1, 10**9, 10**9 + 1_100_000, 2 * 10**9]
    study = betahat.Study.from_frame({"id": list("abcd"), "chrom": ["1"] * 4, "pos": pos, "z": [8.0, 9, 10, 1]})
    assert texts(betahat.plot_manhattan(study).axes[0]) == ["a", "c"]


def test_an_unresolved_peak_is_marked_named_and_coloured(fit):
    """Its region has a locus too, and the region's middle is nearest another gene."""
    region = {"region": 1, "chrom": "1", "start": 340_000, "end": 500_000, "lead": "snp68", "neg_log10_p": 20.0}
    regions = pl.DataFrame([region | {"loci": 1, "status": "partly resolved", "unresolved": "snp90,snp91"}])
    lead_ld = pl.DataFrame({"lead": "snp90", "id": ["snp90", "snp91"], "r2": [1.0, 0.6]})
    fit = replace(fit, regions=regions, lead_ld=lead_ld)
    assert "BELOW" not in texts(betahat.plot_manhattan(fit).axes[0])  # It is significant only in another study.
    fit = with_peak(fit, "snp90")
    assert "BELOW" in texts(betahat.plot_manhattan(fit).axes[0])
    assert points(betahat.plot_locus(fit, "snp90").axes[0], LD_COLOURS[3])[:, 0] == pytest.approx([0.455])
    (section,) = [section for section in betahat.fit_page(fit).sections if section.title == "Regions"]
    assert section.elements[0].frame["nearest_gene"].to_list() == ["NEAR"]


def test_a_narrow_forest_plot_keeps_its_labels_apart_and_whole():
    with drawn_at(HALF):
        figure, axes = interval_plot("Odds of an effect, relative to other genes", {"X" * 60: (1, 0.02, 20)})
    axes.set_xscale("log")
    log_ticks(axes.xaxis)
    figure.draw_without_rendering()
    ticks = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert not any(a.overlaps(b) for a, b in combinations(ticks, 2))
    assert axes.xaxis.label.get_window_extent().x1 <= figure.bbox.x1
    assert axes.get_yticklabels()[0].get_window_extent().x0 >= 0


def test_crowded_labels_do_not_overlap_or_leave_the_figure():
    pos = np.r_[1, 10**9 + 5_000_000 * np.arange(60)]
    study = betahat.Study.from_frame({"id": [f"rs{p}" for p in pos], "chrom": ["a"] * 61, "pos": pos, "z": [9.0] * 61})
    figure = betahat.plot_manhattan(study)
    labels = figure.axes[0].texts
    assert np.diff([label.get_position()[0] for label in labels]).min() > 0.02
    assert all(figure.bbox.contains(*label.get_window_extent().max) for label in labels)


def test_a_locus_shows_ld_its_set_and_genes(fit):
    tests, pips, genes = betahat.plot_locus(fit, 1).axes
    assert [sorted(points(tests, LD_COLOURS[level])[:, 0].round(3)) for level in (1, 3, 4)] == [
        [0.375],
        [0.3],
        [0.34, 0.345],
    ]
    np.testing.assert_allclose(pips.lines[1].get_xydata(), [[0.34, 1], [0.345, 0]])
    assert texts(genes) == ["NEAR→", "←BELOW"]
    assert len({text.get_position()[1] for text in genes.texts}) == 2


@pytest.mark.parametrize("where", ["snp70", "chr1:200,000-400,000"])
def test_any_variant_or_region_is_coloured_by_the_locus_in_view(fit, where):
    assert points(betahat.plot_locus(fit, where).axes[0], LD_COLOURS[3])[:, 0] == pytest.approx([0.3])


def test_unknown_ld_is_not_drawn_as_low_ld(fit):
    rare = fit.variants.with_columns(frequency=pl.when(id="snp50").then(0.001).otherwise("frequency"))
    assert points(betahat.plot_locus(replace(fit, variants=rare), 1).axes[0], GREY)[-1, 0] == pytest.approx(0.25)
    colours = {line.get_color() for line in betahat.plot_locus(replace(fit, lead_ld=None), 1).axes[0].lines}
    assert not colours & set(LD_COLOURS)


@pytest.mark.parametrize("palette", [SERIES, LD_COLOURS])
def test_colours_stay_apart_without_red_or_green_cones(palette):
    """The projections are those of Viénot, Brettel and Mollon (1999), on linear RGB."""
    linear = np.array([to_rgb(colour) for colour in palette]) ** 2.2
    protan = [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]]
    deutan = [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]]
    for projection in protan, deutan:
        seen = (linear @ np.transpose(projection)).clip(0) ** (1 / 2.2)
        assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 0.18


def test_a_peak_with_no_locus_is_labelled_and_listed(fit):
    regions = pl.DataFrame(
        [(1, "4", 450_000, 450_000, "snp390", 9.0, 0, "unresolved", "snp390")],
        ["region", "chrom", "start", "end", "lead", "neg_log10_p", "loci", "status", "unresolved"],
        orient="row",
    )
    members = fit.variants[67:69].select("id", "other_allele", "pip", locus=1)
    page = betahat.fit_page(replace(with_peak(fit, "snp390"), regions=regions, credible_sets=members))
    assert texts(page.plots()["manhattan"].figure.axes[0])[-1] == "snp390"
    assert [len(section.elements) for section in page.sections if section.title in ("Credible sets", "Regions")] == [
        1,
        1,
    ]
