"""Coulomb collisions with a Maxwellian plasma, the heating that they give, and fusion sources."""
