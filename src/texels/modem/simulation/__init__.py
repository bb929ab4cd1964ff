"""Monte Carlo error rates, with confidence intervals and theory."""
