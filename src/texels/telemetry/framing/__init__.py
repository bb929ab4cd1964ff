"""Framing: finding where the packets are in a stream of bytes."""
