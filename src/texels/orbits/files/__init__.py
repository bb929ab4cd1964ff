"""Reading equilibria, particles and walls, and saving and loading results."""
