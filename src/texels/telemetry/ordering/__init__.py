"""What follows from sequence counts and flags: gaps, overlapping passes and segments."""
