"""Exact error rates of nearest-point decisions, for separable and PSK constellations."""

import math

import numpy as np
from scipy.special import ndtr, owens_t

from texels.modem.constellations._separable import PamAxis, SeparableForm, find_separable_form

MAX_LEVELS = 4096  # the work grows as their square
# The trapezium rule in ln |h|², which converges geometrically for Rayleigh's density.
FADE_POWERS = np.exp(np.arange(-60, 4.5, 0.25))
FADE_WEIGHTS = 0.25 * FADE_POWERS * np.exp(-FADE_POWERS)


def error_rates(points: np.ndarray, variance: float, fading: bool) -> tuple[float, float]:
    """Return the bit and symbol error rates at this N0, or NaN if there is no formula."""
    powers, weights = (FADE_POWERS, FADE_WEIGHTS) if fading else (np.ones(1), np.ones(1))
    inverse_sigma = np.sqrt(2 * powers / variance)  # 1 / σ on each axis
    separable = find_separable_form(points, np.dtype(np.float32))
    if separable and all(len(axis.levels) <= MAX_LEVELS for axis in separable.axes):
        wrong_bits = sum(_axis_bit_errors(axis, variance, fading) for axis in separable.axes)
        wrong_symbols = weights @ _separable_symbol_errors(separable, inverse_sigma)
    elif (labels := _psk_labels(points)) is not None:
        wrong_bits, wrong_symbols = _psk_errors(labels, abs(points[0]) * inverse_sigma) @ weights
    else:
        return math.nan, math.nan
    return float(wrong_bits / math.log2(len(points))), float(wrong_symbols)


def _axis_bit_errors(axis: PamAxis, variance: float, fading: bool) -> float:
    """Return the mean bit errors per symbol on one axis, for any labelling.

    It sums each threshold's probability of being crossed, times the change in bit errors there.
    """
    labels = np.argsort(axis.levels)
    levels, total = axis.levels[labels], 0.0
    thresholds = (levels[1:] + levels[:-1]) / 2
    for label, level in zip(labels, levels, strict=True):
        cost = np.diff(np.bitwise_count(labels ^ label).astype(int)) * np.sign(thresholds - level)
        snr = (thresholds - level) ** 2 / variance
        faded = 0.5 / (1 + snr + np.sqrt(snr * (1 + snr)))
        total += cost @ (faded if fading else ndtr(-np.sqrt(2 * snr)))
    return total / len(levels)


def _separable_symbol_errors(separable: SeparableForm, inverse_sigma: np.ndarray) -> np.ndarray:
    wrong = np.zeros_like(inverse_sigma)
    for axis in separable.axes:
        margins = np.diff(np.sort(axis.levels)) / 2
        here = 2 * ndtr(-np.outer(inverse_sigma, margins)).sum(axis=1) / len(axis.levels)
        wrong += here * (1 - wrong)
    return wrong


def _psk_labels(points: np.ndarray) -> np.ndarray | None:
    """Return the labels in order of angle if the points are PSK, and otherwise `None`."""
    labels = np.argsort(np.angle(points))
    ideal = points[labels[0]] * np.exp(2j * np.pi * np.arange(len(points)) / len(points))
    fits = np.abs(points[labels] - ideal).max() <= 1e-6 * abs(points[0])
    return labels if fits and len(points) <= MAX_LEVELS else None


def _psk_errors(labels: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the bit errors per symbol and the symbol error rate, for each radius in units of σ.

    The phase moves past ψ on one side with probability Q(h) / 2 + T(h, cot ψ), where h = radius ×
    sin ψ and T is Owen's function.
    """
    steps = np.arange(len(labels) // 2 + 1)
    cost = np.diff([np.bitwise_count(labels ^ np.roll(labels, k)).mean() for k in steps])
    thresholds = (2 * steps[:-1, None] + 1) * np.pi / len(labels)
    distance = radii * np.sin(thresholds)
    crossing = np.maximum(ndtr(-distance) / 2 + owens_t(distance, 1 / np.tan(thresholds)), 0)
    return np.array([2 * cost @ crossing, 2 * crossing[0]])
