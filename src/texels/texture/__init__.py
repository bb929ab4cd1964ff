"""Sampling a grid."""

from texels.texture._texture import Texture

__all__ = ["Texture"]
