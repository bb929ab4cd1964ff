"""Fields that depend on phi: grids, coils, mgrid files and VMEC equilibria."""
