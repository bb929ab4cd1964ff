"""Store a year of hourly readings' times in 32 bits each, and count the readings of each month."""

import numpy as np

import texels as tx

hours = np.arange("2024-01-01", "2025-01-01", dtype="datetime64[h]")
words = tx.timestamps.DATE_HOUR.encode(hours)
print(
    f"{len(words)} times in {words.nbytes} bytes; the last is {tx.timestamps.DATE_HOUR.decode(words)[-1]}"
)

fields = tx.Layout({"hour": "u5", "day": "u5", "month": "u4", "year": "u18"}, bit_order="lsb")
print("readings by month:", np.bincount(fields.unpack(words)["month"])[1:])
