"""uat never replaces a file that it did not write."""

from pathlib import Path

import pytest
from helpers import SMALL

import uat
from uat.cli import report, rerun, solve

SWEEP = f"{SMALL} target=runge model=linear,polynomial report=true"
STUDY = "# my notes\nclaim: c\ngrids: [target=runge model=linear]\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["results.csv", "report.html", "figures/error_vs_params.pdf", "tables/depth.csv"])
def test_a_file_in_the_way_is_refused_before_anything_runs(run, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("x,y\n1,2\n")
    before = contents(tmp_path)
    with pytest.raises(uat.UatError, match=f"{name} exists, and uat did not write it"):
        run(SWEEP, out=tmp_path)
    assert contents(tmp_path) == before


def test_the_users_study_file_is_neither_replaced_nor_taken_for_the_sweeps(run, tmp_path):
    (path := tmp_path / "study.yaml").write_text(STUDY)
    with pytest.raises(uat.UatError, match=r"study.yaml exists"):
        run(f"study={path}", out=tmp_path)
    run(SWEEP, out=tmp_path)
    assert path.read_text() == STUDY and "The claim" not in (tmp_path / "report.html").read_text()


def test_its_own_files_are_replaced_until_they_are_edited(run, tmp_path):
    run(SWEEP, out=tmp_path)
    (tmp_path / "figures" / "mine.png").write_text("mine")
    run(f"{SWEEP} target=sine", out=tmp_path)
    assert not (tmp_path / "figures" / "error_vs_params.png").exists() and (tmp_path / "figures" / "mine.png").exists()
    results = tmp_path / "results.csv"
    results.write_text(edited := results.read_text().replace("\n", ",a remark\n"))
    with pytest.raises(uat.UatError, match="has changed since uat wrote it"):
        report.main([str(tmp_path)])
    assert results.read_text() == edited


def test_exports_pages_and_plots(run, tmp_path):
    line, cubic = run(f"{SWEEP} report=false").folder
    for name, write in (
        ("model.py", lambda trial, path: uat.export(trial, out=path)),
        ("page.html", uat.inspect),
        ("plot.png", lambda trial, path: solve.main([f"x = {len(trial.name)}", "y = 1", "--plot", str(path)])),
    ):
        (path := tmp_path / name).write_text("mine")
        with pytest.raises(uat.UatError, match="did not write it"):
            write(line, path)
        assert path.read_text() == "mine"
        path.unlink()
        write(line, path)
        first = path.read_bytes()
        write(cubic, path)
        assert path.read_bytes() != first


def test_a_report_with_options_has_its_own_folder(run, tmp_path):
    run(SWEEP, out=tmp_path)
    before = contents(tmp_path)
    report.main([str(tmp_path), "--metric", "max", "--tolerance", "0.5"])
    assert "argest error" in (tmp_path / "reports" / "metric-max_tolerance-0.5" / "report.html").read_text()
    assert contents(tmp_path).items() >= before.items()


def test_a_rerun_always_fits_and_keeps_the_first_result(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    gain = "float(open('gain.txt').read()) if z.shape[-2] == 70 else 1"  # only in training, where no hash sees it
    Path("gained.py").write_text(f"def f(z):\n    return z.tanh() * ({gain})\n")
    Path("gain.txt").write_text("1")
    trial = run(
        f"{SMALL} model.activation=gained.f model.width=4 train.steps=5 backend=torch", out=tmp_path / "out"
    ).folder[0]
    before = contents(trial)
    Path("gain.txt").write_text("2")
    rerun.main([str(trial), "--trust", "-o", "out"])
    assert "The weights differ" in capsys.readouterr().out and contents(trial) == before
    assert Path("out/reruns/1", trial.name, "record.json").exists()
