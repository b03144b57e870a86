import gzip
import json

import numpy as np
import pytest

from jaxneuro import cli
from jaxneuro.problems import read

POINTS = [[0.5, 0], [3, 0], [3, 4.25], [-1, 7]]
TABLES = {
    "bare": "0.5 0\n3 0\n3 4.25\n-1 7\n",
    "counted": "4\n0.5 0\n3 0\n3 4.25\n-1 7\n",
    "numbered": "1 0.5 0\n2 3 0\n3 3 4.25\n4 -1 7",
    "headed": "\ufeffy,x\r\n0,0.5\r\n0,3\r\n4.25,3\r\n7,-1\r\n",
    "spreadsheet": "Stops 2024;;\n;;\nName;X;Y\nA;0,5;0\nB;3;0\nNew C;3;4,25\nD;-1;7\n;;\n",
    "quoted": '"name","x (km)","y (km)","kg"\n"A, a","0,5",0,9\nB,3,0,9\nC,3,"4,25",8\nD,-1,7,1',
}


def written(folder, text, name="problem.txt"):
    (folder / name).write_bytes(
        gzip.compress(text.encode()) if name.endswith("gz") else text.encode()
    )
    return folder / name


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
@pytest.mark.parametrize("form", TABLES)
def test_tables_of_coordinates(form, name, tmp_path):
    assert read(written(tmp_path, TABLES[form], name)).coordinates.tolist() == POINTS


def test_names_and_latitudes(tmp_path):
    problem = read(written(tmp_path, "city,lon,lat\nPole,0,90\nNull,0,0\nFar,180,0"))
    assert problem.by_label([2, 0, 1]) == ["Far", "Pole", "Null"]
    np.testing.assert_allclose(problem.distances[1], [10_007.6, 0, 20_015.1], atol=0.1)


def test_the_libraries_formats(tmp_path):
    cut = read(written(tmp_path, "3 2 \n1 2 5\n2 3 -1\n"))
    assert cut.value([[0, 1, 0], [1, 0, 0]]).tolist() == [-4, -5]
    assert cut.by_label([0, 1, 0]) == {1: 0, 2: 1, 3: 0}
    assert read(written(tmp_path, "2 2\n1 1 -3\n1 2 5\n")).value([[1, 0], [1, 1]]).tolist() == [
        -3,
        7,
    ]
    assert read(written(tmp_path, "2\n\n0 2\n0 0\n\n0 3\n5 0\n")).value([1, 0]) == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("3 3\n1 2 5\n2 3 -1\n", "cut off"),
        ("3 2\n1 2 5\n2 4 1\n", "line 3: nodes must"),
        ("3\n1 2 3\n4 5 6\n7 8 9\n1 2", "cut off"),
        ("1 2\n2 3\n3 1\n3 4", "pass kind"),
        ("x;y\n1,234;5\n2;6\n3;1", "decimals or thousands"),
        ("x,y\n1,2\n3,O\n5,6\n7,9", "line 3: 'O'"),
        ("x,y\n1,\n3,4\n5,6\n7,9", "line 2"),
        ("name,x,y\na,1,2\nb,3,4\nTotal,4,6", "total"),
        ("1000000000 1\n1 2 3", "limit"),
    ],
)
def test_refusals_name_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(written(tmp_path, text))


@pytest.mark.long
def test_solve_prints_json(tmp_path, capsys):
    path = written(tmp_path, "from,to,weight\na,b,2\nb,c,3\nc,a,1")
    assert cli.main(["solve", str(path), "--kind", "max-cut", "--json", "--no-cache"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["value"] == -5 and answer["x"]["a"] == answer["x"]["c"] != answer["x"]["b"]
