"""Files as they are really written, made from the Solov'ev equilibrium."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from physics_inputs import SOLOVEV, field_columns, write_geqdsk

import texels as tx
from texels.orbits import Equilibrium, Particles

POINTS = [1.3, 2.0], [0.2, -0.3]


def assert_is_solovev(eq):
    assert_allclose(eq.field(*POINTS), SOLOVEV.field(*POINTS), atol=2e-4)
    assert eq.psi_boundary == pytest.approx(SOLOVEV.psi_boundary, rel=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "title", ["33 41", "EFIT 3 33 41 7", "shot 12345   0  33  41", "3 33 41 by CHEASE"]
)
@pytest.mark.parametrize(("form", "scale"), [("{:.9E}", 1), ("{:17.9e}", -2 * np.pi)])
def test_geqdsk_spellings(tmp_path, title, form, scale):
    path = write_geqdsk(tmp_path / "g", title, form, scale)
    for text in path.read_text(), path.read_text().replace("E-120", "-120").replace("E+", "D+"):
        path.write_text(text)
        eq = Equilibrium.load(path)
        assert_is_solovev(eq)
        assert (eq.psi_scale, len(eq.wall)) == (pytest.approx(1 / scale), 96)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"header": {8: 0}}, "boundary flux"),
        ({"header": {8: 5, 17: 7}}, "boundary flux"),
        ({"header": {11: 0.3}}, "axis flux"),
        ({"header": {9: -2}}, "differ in sign"),
        ({"cut": 9}, "cut short"),
        ({"wall": np.zeros((4, 2))}, "does not enclose"),
    ],
)
def test_a_file_that_disagrees_with_itself(tmp_path, fault, words):
    with pytest.warns(match=words):
        assert_is_solovev(Equilibrium.load(write_geqdsk(tmp_path / "g", **fault)))


def test_cocos_overrides_and_a_short_file_is_refused(tmp_path):
    path = write_geqdsk(tmp_path / "g")
    assert_allclose(
        Equilibrium.load(path, cocos=4).field(*POINTS), -SOLOVEV.field(*POINTS), atol=2e-4
    )
    with pytest.warns(match="Ampère"):
        assert Equilibrium.load(path, cocos=1).psi_scale == -1
    with pytest.raises(tx.FormatError, match="33×41"):
        Equilibrium.load(write_geqdsk(path, cut=200))


@pytest.mark.parametrize(("scale", "header"), [(1, ""), (-2 * np.pi, "R Z Br Bz Bt psi")])
def test_field_table(tmp_path, scale, header):
    columns = field_columns()
    columns["psi"] *= scale
    rows = np.column_stack(list(columns.values()))
    np.savetxt(tmp_path / "B", np.random.default_rng(0).permutation(rows), "%.7f", header=header)
    assert_allclose(
        Equilibrium.load(tmp_path / "B").field(*POINTS), SOLOVEV.field(*POINTS), atol=2e-4
    )


def test_particle_tables(tmp_path):
    import pyarrow.parquet

    path = tmp_path / "particles"
    path.write_text("Species;pitch;R [cm];Z;energy_keV\nD;0,5;200;0;80\nalpha;-1;190;0,1;3500\n")
    text = Particles.load(path, SOLOVEV)
    assert_allclose(text.energy, [80e3, 3.5e6])
    assert_allclose(text.position, [[2, 0, 0], [1.9, 0, 0.1]])
    columns = dict(
        zip(["x", "y", "z", "vx", "vy", "vz"], [*text.position.T, *text.velocity.T], strict=True)
    )
    pyarrow.parquet.write_table(pyarrow.table(columns | {"species": ["D", "alpha"]}), path)
    assert_allclose(Particles.load(path).energy, text.energy)


@pytest.mark.parametrize("units", ["[m],[m],[keV],[-]", "m,m,keV,-"])
def test_a_row_of_units_is_used(tmp_path, units):
    (tmp_path / "p.csv").write_text(f"R,Z,energy,pitch\n{units}\n2,0,80,0.5\n")
    assert_allclose(Particles.load(tmp_path / "p.csv", SOLOVEV, species="deuteron").energy, 80e3)


@pytest.mark.parametrize("units", ["# in keV", "[keV]"])
def test_units_that_fit_no_columns_are_never_passed_over(tmp_path, units):
    (tmp_path / "p.csv").write_text(f"R,Z,energy,pitch\n{units}\n2,0,80,0.5\n")
    with pytest.raises(tx.FormatError, match="keV"):
        Particles.load(tmp_path / "p.csv", SOLOVEV, species="deuteron")


@pytest.mark.parametrize(
    "text",
    [
        'R,Z,energy [keV],pitch,note\n2,0,80,0.5,"beam 1, full"\n1.9,0.1,40,-1,\n',
        ",R,Z,energy [keV],pitch\n0,2,0,80,0.5\n1,1.9,0.1,40,-1\n",
        "Shot 7\n\nname;R;;Z;energy [keV];pitch\nion #1;2;;0;80;0,5\n#\nb;1,9;;0,1;40;-1\n",
        "# id R Z energy [keV] pitch a b c d\nA 2 0 80 0.5 u v w x\nB 1.9 0.1 40 -1 u v w x\n",
        "my note\tR\tZ\tenergy [keV]\tpitch\n\t2\t0\t80\t0.5\nof 2\t1.9\t0.1\t40\t-1 # last\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*these columns are not used")
def test_other_columns_may_hold_anything(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    found = Particles.load(tmp_path / "p.csv", SOLOVEV, species="deuteron")
    assert_allclose(found.energy, [80e3, 40e3])
    assert_allclose(found.position, [[2, 0, 0], [1.9, 0, 0.1]])


@pytest.mark.parametrize(
    ("row", "words"),
    [("a,2,0,80,", "line 2, column 5: the cell is empty"), ("a,1,2,0,80,0.5", "line 2: 6 columns")],
)
def test_other_columns_hide_no_fault(tmp_path, row, words):
    (tmp_path / "p.csv").write_text(f"note,R,Z,energy,pitch\n{row}\nb,2,0,80,0.5\n")
    with pytest.raises(tx.FormatError, match=words):
        Particles.load(tmp_path / "p.csv", SOLOVEV, species="deuteron")


def test_a_step_that_skips_gyrations_is_warned_of():
    ion = Particles.at(SOLOVEV, 2.0, 0.0, 80e3, 0.5, species="deuteron")
    with pytest.warns(match="over half a gyration"):
        tx.orbits.trace(SOLOVEV, ion, 1e-6, dt=1e-6)
