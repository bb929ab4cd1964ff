"""From a recording to frames, and back."""
