"""How many beam ions are lost at once, by where they are born?"""

import texels as tx

eq = tx.orbits.Equilibrium.solovev()
for rho in 0.7, 0.8, 0.9, 1.0:
    ions = tx.orbits.Particles.ensemble(eq, 1000, species="deuteron", energy=80e3, rho=rho)
    result = tx.orbits.trace(eq, ions, 3e-5)
    _, fraction, error = result.losses(3e-5)
    print(f"born at rho = {rho}: {100 * fraction:4.1f} ± {100 * error:.1f} % lost")
result.plot("orbits.png")
