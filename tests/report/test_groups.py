"""Which runs the report draws as seeds of one experiment."""

from headrace.report import page
from tests.report.helpers import ParsedPage, evaluations, write_run


def test_seeds_are_one_band_and_other_settings_stand_beside_it(tmp_path):
    (tmp_path / "group").mkdir()
    (tmp_path / "group" / "seeds.json").write_text("{}")
    write_run(tmp_path / "group" / "seed-1", evaluations(0, 10), seed=1)
    write_run(tmp_path / "group" / "seed-2", evaluations(2, 20), seed=2)
    write_run(tmp_path / "later", evaluations(4, 60), seed=3)
    write_run(tmp_path / "other", evaluations(1, 5), seed=3, batch_size=64)
    parsed = ParsedPage(
        page([tmp_path / name for name in ("group", "later", "other", "group/seed-1")])
    )
    band, mean, other = parsed.charts["Against steps"]["traces"]
    assert (band["x"], band["y"]) == ([0, 1000, 1000, 0], [4, 60, 10, 0])
    assert (mean["name"], mean["y"], other["y"]) == ("group, later", [2, 30], [1, 5])
    assert parsed.charts["Against time"]["traces"][1]["x"] == [0, 10]
    start = parsed.rows.index(["Setting that differs", "group, later", "other"])
    assert parsed.rows[start + 1 : start + 4] == [
        ["seed", "1,2,3", "3"],
        ["batch_size", "512", "64"],
        ["Settings in common"],
    ]
    assert "3 of 3 seeds finished, with a return of 30 ± 26.5 (from 10 to 60)." in parsed.texts
