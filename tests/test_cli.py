import csv
import os
import subprocess
import sys

import pytest

import jaxneuro as jn
from jaxneuro import cli
from jaxneuro.problems import read_tsplib
from jaxneuro.studies import STUDIES, sacpso_rbf
from jaxneuro.studies.report import Report, Row

SQUARE = "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 9 9\n3 0 9\n4 9 0"


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """It is a setting of the whole process."""
    monkeypatch.setattr(cli, "_keep_compiled_code", lambda options: None)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the folder is named by XDG_CACHE_HOME")
def test_a_second_command_finds_its_compiled_code(tmp_path):
    (tmp_path / "square.tsp").write_text(SQUARE)
    environment = {name: x for name, x in os.environ.items() if "CACHE" not in name}

    def cached_after(*options):
        command = [sys.executable, "-m", "jaxneuro", "tsp", tmp_path / "square.tsp", "--no-polish"]
        env = environment | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        subprocess.run([*command, *options], env=env, check=True, timeout=120)
        return {path: path.stat().st_mtime for path in tmp_path.glob("cache/jaxneuro/*/*-cache")}

    assert not cached_after("--no-cache")
    first = cached_after()
    assert first and cached_after() == first


def solve(capsys, *arguments):
    assert cli.main(["tsp", *map(str, arguments)]) == 0
    length, tour = (line.split()[1:] for line in capsys.readouterr().out.splitlines()[:2])
    return int(length[0]), [int(city) - 1 for city in tour]


@pytest.mark.long
def test_tsp_prints_and_draws_a_tour(tmp_path, capsys):
    (tmp_path / "square.tsp").write_text(SQUARE)
    length, tour = solve(capsys, tmp_path / "square.tsp", "--plot", tmp_path / "tour.png")
    assert (length, sorted(tour)) == (36, [0, 1, 2, 3])
    assert (tmp_path / "tour.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.long
@pytest.mark.parametrize("name", ["berlin52", "kroA100"])
def test_tsp_on_real_instances(name, data, capsys):
    path = data / f"tsplib/{name}.tsp"
    length, tour = solve(capsys, path)
    assert (
        read_tsplib(path).length(tour) == length < 1.01 * {"berlin52": 7542, "kroA100": 21282}[name]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            "",
            "tps",
            "reproduce x",
            "reproduce --out bad.tsp",
            "tsp missing.tsp",
            "tsp bad.tsp",
            "tsp .",
        ),
        *(
            f"tsp good.tsp {x}"
            for x in ("--plot a.pgf", "--plot no/a.png", f"--seed {10**30}", "--steps -1")
        ),
    ],
)
def test_a_mistake_gets_one_line(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.tsp").write_text("1 2 3")
    (tmp_path / "good.tsp").write_text(SQUARE)
    with pytest.raises(SystemExit) as exit:
        raise SystemExit(cli.main(arguments.split()))
    assert exit.value.code != 0
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_every_study_is_offered():
    assert tuple(STUDIES) == cli.STUDY_NAMES


@pytest.fixture
def fewer_variants(thorough, monkeypatch):
    if not thorough:
        monkeypatch.setattr(sacpso_rbf, "VARIANTS", dict(list(sacpso_rbf.VARIANTS.items())[3:5]))
        monkeypatch.setattr(sacpso_rbf, "ABLATIONS", dict(list(sacpso_rbf.ABLATIONS.items())[::5]))


@pytest.mark.long
@pytest.mark.usefixtures("fewer_variants")
@pytest.mark.parametrize("studies", [["chaos-control"], ["sacpso-rbf"], ["hopfield", "fuzzy"]])
def test_reproduce_writes_a_table_and_figures(studies, tmp_path, capsys, monkeypatch):
    expected = {
        "hopfield": ("camel: end point, dt = 0.2", "-0.0898, 0.7127"),
        "chaos-control": ("period doublings in a", "0.3675, 0.9125, 1.0259, 1.0511"),
        "sacpso-rbf": ("Schwefel 1.2, 2-D, ±100", "swarm 0.0"),
        "fuzzy": ("counterexample, lukasiewicz", "the output moves by 0.020"),
    }
    monkeypatch.setattr(cli, "STUDY_NAMES", studies)
    named = studies if len(studies) == 1 else []  # all of several run side by side
    assert cli.main(["reproduce", *named, "--no-cache", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    for study in studies:
        quantity, measured = expected[study]
        with (tmp_path / f"{study}.csv").open(encoding="utf-8") as file:
            rows = {row["quantity"]: row["measured"] for row in csv.DictReader(file)}
        assert rows[quantity].startswith(measured)
        assert list(tmp_path.glob(f"{study}-*.png"))
        printed = printed[printed.index(quantity) :]  # so they are in order


def test_a_file_in_the_way_costs_no_table_and_no_other_study(tmp_path, capsys, monkeypatch):
    for name in "ab":
        report = Report(f"Study {name}", [Row("gain", "1", "2")], [], {})
        monkeypatch.setitem(STUDIES, name, lambda key, report=report: report)
    monkeypatch.setattr(cli, "STUDY_NAMES", "ab")
    monkeypatch.setattr(cli, "usable_cores", lambda: 1)
    (tmp_path / "a.csv").write_text("mine")
    assert cli.main(["reproduce", "--no-cache", "--out", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    assert "Study a" in printed.out
    assert "a.csv is not this study's own" in printed.err
    assert (tmp_path / "a.csv").read_text() == "mine"
    assert "gain,1,2" in (tmp_path / "b.csv").read_text()


@pytest.mark.parametrize("name", ["study.csv", "study-figure.png"])
def test_a_study_replaces_only_its_own_files(name, tmp_path):
    def write(measured):
        figures = {"figure": jn.plot.panels()[0]}
        Report("", [Row("gain", "1", measured)], [], figures).write(tmp_path, "study")

    write("2")
    write("3")
    assert "gain,1,3" in (tmp_path / "study.csv").read_text()
    (tmp_path / name).write_text("quantity,paper,measured\nmine,1,2\n")
    with pytest.raises(ValueError, match=f"{name} is not this study's own"):
        write("4")
    assert "mine" in (tmp_path / name).read_text()
