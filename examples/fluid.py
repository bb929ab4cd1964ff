"""How often does a cylinder in a channel shed vortices at Re 100? The published answer is 0.30."""

import numpy as np

import texels as tx

DIAMETER, HEIGHT, MEAN_SPEED = 0.1, 0.41, 1.0

inflow = tx.fluid.Inflow(lambda x, y: (6 * MEAN_SPEED * y * (HEIGHT - y) / HEIGHT**2, 0))
flow = tx.fluid.Solver(
    (216, 60),
    size=(1.5, HEIGHT),
    viscosity=0.001,
    sides=[(inflow, "outflow"), "no-slip"],
    obstacles=lambda x, y: np.hypot(x - 0.2, y - 0.2) - DIAMETER / 2,
    cfl=1.5,
)
flow.run(until=4.0)
history = []
flow.run(until=6.0, each_step=lambda flow: history.append((flow.time, flow.obstacle_forces[0, 1])))

time, lift = np.transpose(history)
upward = time[1:][np.diff(np.sign(lift - lift.mean())) > 0]
print(f"Strouhal number {DIAMETER / np.diff(upward).mean() / MEAN_SPEED:.3f}")
flow.save("wake.vtk")
