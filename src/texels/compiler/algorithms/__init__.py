"""Algorithms that are written in the kernel language and that several packages use."""
