"""Packet definitions: the model, `Plan`, and the readers of CSV and XTCE."""
