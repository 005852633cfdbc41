import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from uat.analysis.linear_systems import METHODS, LinearSystem
from uat.cli.solve import main
from uat.errors import UatError


def solve(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("equations", "wanted"),
    [
        (["2x + y = 3", "x - y = 0"], ["independent", "x = 1\n", "y = 1\n"]),
        (["-x=0.1", "3(y - x)/2 = 1e1"], ["x = -1/10", "y = 197/30"]),
        (["x + y = 1", "2x + 2y = 2"], ["is dependent", "x = 1 - y", "y is free"]),
        (["x = 1", "x = 2"], ["inconsistent", "x = 3/2"]),
    ],
)
def test_kinds_and_solutions(capsys, equations, wanted):
    output = solve(capsys, *equations)
    assert all(part in output for part in wanted)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 9999))
def test_random_systems_agree_with_numpy(rows, columns, seed):
    augmented = np.random.default_rng(seed).integers(-1, 3, (rows, columns + 1))
    system, a, b = LinearSystem.from_augmented(augmented.tolist()), augmented[:, :-1], augmented[:, -1]
    rank = np.linalg.matrix_rank(a)
    kind = (
        "inconsistent" if np.linalg.matrix_rank(augmented) > rank else "dependent" if rank < columns else "independent"
    )
    assert system.kind == kind
    x = np.array([float(value.subs(dict.fromkeys(system.unknowns, 2))) for value in system.solution().values()])
    np.testing.assert_allclose(a @ x, a @ np.linalg.lstsq(a, b)[0], atol=1e-9)
    steps = {name: "\n".join(method(system)) for name, method in METHODS.items()}
    assert ("contradiction" in steps["substitution"]) == (kind == "inconsistent")
    if kind == "independent":
        last = steps["elimination"].splitlines()[-rows:][:columns]
        assert [sympy.Rational(line.split("|")[1].strip(" ]")) for line in last] == list(system.solution().values())
        for method in ("substitution", "cramer")[: 1 + (rows == columns)]:
            assert all(f"= {value}\n" in steps[method] + "\n" for value in system.solution().values())


@pytest.mark.parametrize(
    "content", ["2 1 3\n1 -1 0", "\ufeffa,b,rhs\r\n2,1,3\r\n\r\n1/2,-0.5,0\r\n", "2;1;3\n0,5;-0,5;0", "2x+y=3\nx=y"]
)
def test_files(capsys, tmp_path, content):
    (tmp_path / "m.txt").write_text(content, encoding="utf-8")
    assert solve(capsys, tmp_path / "m.txt").count(" = 1\n") == 2


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("x*y = 1", "not linear"),
        ("xy + x + y = 1", "not linear"),
        ("x^2 = 1", "not linear"),
        ("1/x = 1", "not linear"),
        ("sin(x) = 1", "not linear"),
        ("x = 9^9^9", "power"),
        ("x/0 = 1", "zero"),
        ("x + = 1", "Cannot read"),
        ("__import__('os') = 1", "calls __import__"),
        ("x + y", '"="'),
    ],
)
def test_what_is_not_a_linear_equation_is_refused(equation, message):
    with pytest.raises(UatError, match=message):
        main([equation])


@pytest.mark.parametrize("equations", [["x + y = 1", "x + y = 3"], ["x + y + z = 1", "x = y", "z = 2"]])
def test_plots(capsys, tmp_path, equations):
    solve(capsys, *equations, "--plot", tmp_path / "p.png")
    assert (tmp_path / "p.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("content", "options", "x"),
    [
        ("2\t1\t1,000\n1\t-1\t0\n", ["--decimal", "point"], "1000/3"),
        ("2\t1\t1,000\n1\t-1\t0\n", ["--decimal", "comma"], "1/3"),
        ("2 1 1,5\n1 \N{MINUS SIGN}1 0\n", [], "1/2"),
        ('x,y,b\n2,1,"1,500.0"\n1,-1,0 # equal\n', [], "500"),
        ("[[2, 1, 3.0D+01],\n [1, -1, 0]]", [], "10"),
        ("2 1 | 9\n1 -1 | 0", [], "3"),
    ],
)
def test_a_file_spells_numbers_as_a_table_does(capsys, tmp_path, content, options, x):
    (tmp_path / "m.txt").write_text(content)
    assert f"x = {x}" in solve(capsys, tmp_path / "m.txt", *options).replace(" (", "\n").split("\n  ")[1].splitlines()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2\t1\t1,000\n1\t-1\t0\n", "line 1.*decimal mark or a thousands separator"),
        ("x,y,b\n#DIV/0!,1,3\n1,-1,0\n", "line 2: '#DIV/0!' is not a number"),
        ("1,,3\n1,-1,0\n", "line 1: '' is not a number"),
        (",1,3\n,-1,0\n1,2,3\n", "line 3 needs 2 numbers"),
    ],
)
def test_a_file_that_is_ambiguous_or_has_a_gap_is_refused(tmp_path, content, message):
    (tmp_path / "m.txt").write_text(content)
    with pytest.raises(UatError, match=message):
        main([str(tmp_path / "m.txt")])
