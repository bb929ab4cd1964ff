"""Block estimators of frequency, timing, phase and noise, each for many segments at once."""
