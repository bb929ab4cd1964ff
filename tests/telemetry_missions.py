"""The real missions' packets and definitions."""

import numpy as np

from texels.telemetry import Plan

SETS = [
    ("jpss", "*.DAT1", "*.xml", None),
    ("idex", "sciData*", "*.xml", None),
    ("imap_swe", "*.bin", "*.xml", None),
    ("imap_hit", "*.pkts", "*.xml", None),
    ("imap_ultra", "*.CCSDS", "*.xml", None),
    ("cygnss", "*.tlm", None, None),
    ("europa_clipper", "*.bin", "*.csv", [1219, 1223, 1227]),
    ("padre_meddea", "*MDA0*", "photon.csv", 160),
    ("padre_meddea", "*MDA2*", "spectrum.csv", None),
]


def load(data, name, packets, definition, apid):
    folder = data / "telemetry" / name
    plan = Plan.load(next(folder.glob(definition)) if definition else folder, apid=apid)
    return next(folder.glob(packets)), plan, np.load(folder / "expected.npz")
