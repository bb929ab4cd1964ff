"""The discrete operators on the staggered grid, from which a time step is composed."""
