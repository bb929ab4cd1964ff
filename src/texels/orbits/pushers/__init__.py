"""The ways to advance a particle."""
