"""The manual's validation table and the pictures of its pages on orbits."""

import warnings
from pathlib import Path

import harness
import numpy as np
from matplotlib.figure import Figure
from orbits_fast_ions import CENTRES, FILES, slowing_down
from PIL import Image
from scipy import stats
from scipy.io import netcdf_file

from texels.orbits import Equilibrium, Field3D, Particles, Plasma, Status, trace

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def save(figure, name):
    """Save a small picture, with a palette."""
    path = IMAGES / f"orbits-{name}.png"
    figure.savefig(path, dpi=75)
    Image.open(path).convert("RGB").quantize(255).save(path, optimize=True)


def mean(values, unit=1):
    return f"{np.mean(values) / unit:.4g} ± {stats.sem(values) / unit:.1g}"


def prompt_losses(device):
    eq = Equilibrium.load(FILES.parent / "equilibria" / "diiid_g184833.03600")
    ions = Particles.ensemble(eq, 2000, species="deuteron", energy=80e3, rho=0.8)
    for method in "full", CENTRES, "hybrid":
        result = trace(eq, ions, 1e-4, method, device=device)
        print(result)
        if method == "full":
            save(result.plot(), "losses")


def heating(device):
    save(slowing_down(device, on_cpu=3000).plot(), "heating")


def collisions(device):
    """The plasma is uniform, and the field nearly so along these orbits."""
    eq = Equilibrium.solovev(major_radius=6.2, minor_radius=2.0, field=5.3)
    alphas = Particles.at(eq, np.full(2000, 6.21), 0, 3.5e6, 0.9, species="alpha")
    options = {"plasma": Plasma([0, 1], 1e20, 1e4, 1e4), "acceleration": 2e4, "device": device}
    figure = Figure((10, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    harness.heading("method", "dt", "s to 100 keV", "electrons", "MeV", "spread", "pitch", "keV")
    for method, dt in (CENTRES, None), ("full", 1e-9), ("full", 5e-10):
        early = trace(eq, alphas, 0.2, method, dt, stop_energy=1e5, **options)
        slow = early.resume(1.0, device=device)
        thermal = trace(eq, alphas, 0.6, method, dt, stop_energy=0, interval=0.01, **options)
        now = trace(eq, Particles(early.position, early.velocity, species="alpha"), 0).to_xarray()
        _, electrons, ions, *_ = slow.energy_balance
        harness.row(
            *(method, dt, mean(slow.time), f"{electrons / (electrons + ions):.4f}"),
            *(mean(early.energy, 1e6), early.energy.std() / 1e6, mean(now.initial_pitch.values)),
            mean(thermal.energy, 1e3),
        )
        energy = (thermal.trajectory.velocity**2).sum(axis=2).mean(axis=0)
        if dt != 5e-10:
            left.semilogy(thermal.trajectory.time, 3500 * energy / energy[0], label=method)
            right.hist(
                thermal.energy / 1e3,
                np.linspace(0, 75, 31),
                density=True,
                histtype="step",
                label=method,
            )
    left.plot([0.2, 0.6], [1026, 15.06], "ko", label="ASCOT5")
    left.set(xlabel="time (s)", ylabel="mean energy (keV)")
    keV = np.linspace(0, 75, 300)
    right.plot(keV, stats.gamma(1.5, scale=10).pdf(keV), "k", linewidth=1, label="Maxwellian")
    right.set(xlabel="energy at 0.6 s (keV)", ylabel="share in 1 keV")
    left.legend(), right.legend()
    save(figure, "slowing-down")


def electric_field(device):
    eq = Equilibrium.load(FILES / "g145419.02100")
    ions = Particles.at(eq, 2.1, 0, 1e4, [0.2, 0.3], species="deuteron", guiding_centre=True)
    for omega in None, 2e4:
        result = trace(eq, ions, 1e-3, CENTRES, device=device, rotation=omega)
        print("precession", omega, (2 * np.pi * result.toroidal_frequency).round())
    eq = Equilibrium.load(FILES / "D3D_standard_Lmode.json")
    ions = Particles.load(FILES / "efield_markers.txt", species="deuteron", relativistic=True)
    for rotation in None, Plasma.load(FILES / "D3D_standard_Lmode.json", eq).rotation:
        result = trace(eq, ions, 5e-5, device=device, rotation=rotation)
        print("lost", (result.status == Status.HIT_WALL).sum(), np.nanmax(abs(result.energy_drift)))


def ripple(device):
    eq = Equilibrium.load(FILES / "sparc_dn.geqdsk")
    given, copies = Particles.load(FILES / "ripple_markers.txt", species="alpha"), 16
    position = np.concatenate([given.position * (1 + 1e-7 * k) for k in range(copies)])
    alphas = Particles(position, np.tile(given.velocity, (copies, 1)), species="alpha")
    for amplitude in 0.003, 0.015:
        added = Field3D.ripple(eq, 18, amplitude, 2.42)
        result = trace(eq, alphas, 1e-3, CENTRES, device=device, perturbation=added)
        kept = result.status == Status.CONFINED
        print(amplitude, (~kept).sum() / copies, np.sqrt(np.mean(result.momentum_drift[kept] ** 2)))
    alphas = Particles.ensemble(eq, 4000, species="alpha", energy=3.5e6, rho=0.95)
    result = trace(eq, alphas, 5e-5, CENTRES, device=device, perturbation=added, tolerance=1e-7)
    print(added, result, sep="\n")
    save(result.plot(), "ripple")


def stellarators(device):
    coils = Field3D.load(FILES / "coils.ncsx")
    proton = Particles.at(coils, 1.65, 0, 1e3, 0.8, species="proton", guiding_centre=True)
    end = trace(coils, proton, 5e-5, CENTRES, device=device).position[0]
    print(coils, end, np.linalg.norm(end - [0.7424, -1.1212, -0.1396]), sep="\n")

    field = Field3D.load(FILES / "wout_li383.nc")
    lines = Particles.at(field, np.linspace(1.59, 1.7, 12), 0, 1, 1, species="proton")
    result = trace(field, lines, 4000, "field-line", device=device, poincare=400)
    with netcdf_file(FILES / "wout_li383.nc", mmap=False) as file:
        own = file.variables["iotaf"].data
    s, nodes = field.rho(lines.position) ** 2, np.linspace(0, 1, len(own))
    print(field, result, abs(result.rotational_transform / np.interp(s, nodes, own) - 1), sep="\n")
    figure = Figure((8, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 2])
    left.plot(result.poincare.R.T, result.poincare.Z.T, ".", markersize=1)
    left.set(xlabel="R (m)", ylabel="Z (m)", aspect="equal")
    right.plot(nodes, own, "k", linewidth=1, label="VMEC")
    right.plot(s, result.rotational_transform, "o", label="traced")
    right.set(xlabel="s", ylabel="rotational transform")
    right.legend()
    save(figure, "ncsx")

    for name, n in ("circular_tokamak", 16), ("precise_qa", 100):
        field = Field3D.load(FILES / f"wout_{name}.nc")
        options = {"energy": 3.5e6, "rho": 0.3**0.5, "guiding_centre": True}
        alphas = Particles.ensemble(field, n, species="alpha", **options)
        print(trace(field, alphas, 1e-3, CENTRES, device=device))


def main():
    options = harness.arguments(__doc__)
    warnings.simplefilter("ignore", UserWarning)
    for case in prompt_losses, heating, collisions, electric_field, ripple, stellarators:
        if options.only in case.__name__:
            case(options.device)


if __name__ == "__main__":
    main()
