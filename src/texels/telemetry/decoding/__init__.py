"""Decoding: from an index of packets and a plan to tables of values."""
