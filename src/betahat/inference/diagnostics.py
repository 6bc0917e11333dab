"""Whether chains agree: split R-hat and the effective sample size (Gelman et al. 2013)."""

import numpy as np

from betahat.data.variants import Floats


def _halves(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _variances(chains: Floats) -> tuple[float, float]:
    """Within chains, and the estimate of the posterior's."""
    within = float(chains.var(axis=1, ddof=1).mean())
    return within, within * (1 - 1 / chains.shape[1]) + float(chains.mean(axis=1).var(ddof=1))


def r_hat(draws: Floats) -> float:
    """For (chains, draws). It nears 1 as the halves of all chains come to agree."""
    within, overall = _variances(_halves(draws))
    return float(np.sqrt(overall / within)) if within > 0 else 1.0


def effective_samples(draws: Floats) -> float:
    """For (chains, draws), summing autocorrelations over Geyer's initial monotone sequence."""
    chains = _halves(draws)
    length, (within, overall) = chains.shape[1], _variances(chains)
    if within == 0:
        return float(chains.size)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, : length - length % 2].mean(axis=0) / length
    correlation = 1 - (covariance[0] - covariance) / overall
    pairs = np.minimum.accumulate(correlation[::2] + correlation[1::2]).clip(0)
    return float(chains.size / max(2 * pairs.sum() - 1, 1))
