"""Exact error rates of nearest-point decisions, for products of axes and for PSK, any labelling."""

import math

import numpy as np
from scipy.special import ndtr, owens_t

from texels.modem.constellations._separable import Axis, Product, find_product

MOST_LEVELS = 4096  # the work grows as their square
# The trapezium rule in ln |h|², which converges geometrically for Rayleigh's density.
FADES = np.exp(np.arange(-60, 4.5, 0.25))
FADE_WEIGHTS = 0.25 * FADES * np.exp(-FADES)


def error_rates(points: np.ndarray, variance: float, fading: bool) -> tuple[float, float]:
    """The bit and symbol error rates at this N0. They are NaN for a table with no formula."""
    powers, weights = (FADES, FADE_WEIGHTS) if fading else (np.ones(1), np.ones(1))
    sharpness = np.sqrt(2 * powers / variance)  # 1 / σ on each axis
    product = find_product(points, np.dtype(np.float32))
    if product and all(len(axis.levels) <= MOST_LEVELS for axis in product.axes):
        wrong_bits = sum(_axis_bits(axis, variance, fading) for axis in product.axes)
        wrong_symbols = weights @ _product_symbols(product, sharpness)
    elif (labels := _round_a_circle(points)) is not None:
        wrong_bits, wrong_symbols = _psk(labels, abs(points[0]) * sharpness) @ weights
    else:
        return math.nan, math.nan
    return float(wrong_bits / math.log2(len(points))), float(wrong_symbols)


def _axis_bits(axis: Axis, variance: float, fading: bool) -> float:
    """Wrong bits a symbol: each edge's chance of being crossed, times the bits that this costs."""
    labels = np.argsort(axis.levels)
    levels, total = axis.levels[labels], 0.0
    edges = (levels[1:] + levels[:-1]) / 2
    for label, level in zip(labels, levels, strict=True):
        cost = np.diff(np.bitwise_count(labels ^ label).astype(int)) * np.sign(edges - level)
        snr = (edges - level) ** 2 / variance
        faded = 0.5 / (1 + snr + np.sqrt(snr * (1 + snr)))
        total += cost @ (faded if fading else ndtr(-np.sqrt(2 * snr)))
    return total / len(levels)


def _product_symbols(product: Product, sharpness: np.ndarray) -> np.ndarray:
    wrong = np.zeros_like(sharpness)
    for axis in product.axes:
        margins = np.diff(np.sort(axis.levels)) / 2
        here = 2 * ndtr(-np.outer(sharpness, margins)).sum(axis=1) / len(axis.levels)
        wrong += here * (1 - wrong)
    return wrong


def _round_a_circle(points: np.ndarray) -> np.ndarray | None:
    """The labels in order of angle, if the points are evenly spread on a circle about 0."""
    labels = np.argsort(np.angle(points))
    even = points[labels[0]] * np.exp(2j * np.pi * np.arange(len(points)) / len(points))
    fits = np.abs(points[labels] - even).max() <= 1e-6 * abs(points[0])
    return labels if fits and len(points) <= MOST_LEVELS else None


def _psk(labels: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Wrong bits and wrong symbols, for each radius in units of σ.

    The phase moves past ψ, on one side, with chance Q(h) / 2 + T(h, cot ψ), where h = radius sin ψ
    and T is Owen's function.
    """
    steps = np.arange(len(labels) // 2 + 1)
    cost = np.diff([np.bitwise_count(labels ^ np.roll(labels, k)).mean() for k in steps])
    edges = (2 * steps[:-1, None] + 1) * np.pi / len(labels)
    height = radii * np.sin(edges)
    past = np.maximum(ndtr(-height) / 2 + owens_t(height, 1 / np.tan(edges)), 0)
    return np.array([2 * cost @ past, 2 * past[0]])
