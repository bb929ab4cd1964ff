"""The projection, and the solvers of Poisson's equation that it uses."""
