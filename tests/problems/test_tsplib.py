import json

import numpy as np
import pytest

from jaxneuro.problems import read_tour, read_tsplib

TRIANGLE = """NAME: triangle
TYPE: TSP
DIMENSION: 3
EDGE_WEIGHT_TYPE: EUC_2D
NODE_COORD_SECTION
1 0 0
2 30 0
3 30 40
EOF
"""
MATRIX = np.array([[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]])


@pytest.fixture
def read(tmp_path):
    def from_text(text, reader=read_tsplib):
        path = tmp_path / "instance.tsp"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return reader(path)

    return from_text


def explicit(layout, weights, kind="TSP"):
    header = f"TYPE: {kind}\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}"
    return f"{header}\nEDGE_WEIGHT_SECTION\n{weights}\n"


@pytest.mark.parametrize(
    ("layout", "weights"),
    [
        ("FULL_MATRIX", "0 1 2 3 1 0\n4 5 2 4 0 6 3\n5 6 0"),
        ("UPPER_ROW", "1 2 3 4 5 6"),
        ("LOWER_ROW", "1 2 4 3 5 6"),
        ("UPPER_DIAG_ROW", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW", "0 1 0 2 4 0 3 5 6 0"),
        ("UPPER_COL", "1 2 4 3 5 6"),
        ("LOWER_COL", "1 2 3 4 5 6"),
        ("UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
        ("LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
    ],
)
def test_every_layout(layout, weights, read):
    np.testing.assert_array_equal(read(explicit(layout, weights)).distances, MATRIX)


def test_an_asymmetric_matrix_keeps_its_direction_and_loses_its_diagonal(read):
    problem = read(
        explicit("FULL_MATRIX", "9999 1 2 3\n4 9999 5 6\n7 8 9999 9\n1 2 3 9999", "ATSP")
    )
    assert problem.length([0, 1, 2, 3]) == 16
    assert problem.length([3, 2, 1, 0]) == 18
    assert problem.distances.diagonal().tolist() == [0] * 4


@pytest.mark.parametrize(
    ("metric", "point", "distance"),
    [
        ("EUC_2D", "2.5 0", 3),  # half to even would give 2
        ("EUC_3D", "1 2 2", 3),
        ("CEIL_2D", "1 1", 2),
        ("MAN_2D", "1.2 -2.4", 4),
        ("MAN_3D", "1 2 3", 6),
        ("MAX_2D", "1.2 -2.6", 3),
        ("MAX_3D", "1 5 3", 5),
        ("ATT", "10 0", 4),  # √10, rounded up
        ("GEO", "0.00 -1.30", 167),  # a degree and a half of the equator
    ],
)
def test_every_metric(metric, point, distance, read):
    origin = " 0" * len(point.split())
    text = f"DIMENSION: 2\nEDGE_WEIGHT_TYPE: {metric}\nNODE_COORD_SECTION\n1{origin}\n2 {point}"
    assert read(text).distances.tolist() == [[0, distance], [distance, 0]]


@pytest.mark.parametrize(
    "text",
    [
        TRIANGLE.replace(":", " :"),
        TRIANGLE.replace(": ", " "),
        TRIANGLE.lower(),
        TRIANGLE.replace("TSP", "TSP (a remark)"),
        TRIANGLE.replace("EOF\n", ""),
        TRIANGLE.replace("EOF", "   EOF  \nanything"),
        TRIANGLE.replace("30 40", "3.0e+01\n\t4E1"),
        TRIANGLE.replace("\n", "\r\n"),
        TRIANGLE.replace("\n", "\r"),
        TRIANGLE.replace("\n", "\n\n"),
        TRIANGLE.replace("SECTION", "SECTION :"),
        TRIANGLE.replace("1 0 0\n2 30 0", "2 30 0\n1 0 0"),
        TRIANGLE.replace("EOF", "DISPLAY_DATA_SECTION\n1 0 0\n2 1 1\n3 2 2"),
        "\ufeff" + TRIANGLE,
        ("COMMENT: Grötschel: EOF\n" + TRIANGLE).encode("latin-1"),
    ],
)
def test_spellings_give_the_same_problem(text, read):
    assert read(text).distances.tolist() == [[0, 30, 50], [30, 0, 40], [50, 40, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRIANGLE.replace("EUC_2D", "XRAY1"), "line 4.*XRAY1"),
        (TRIANGLE.replace("3 30 40\nEOF\n", "3 30"), "line 5.*cut off"),
        (TRIANGLE.replace("DIMENSION: 3", "DIMENSION: 2"), "DIMENSION is wrong"),
        (TRIANGLE.replace("DIMENSION: 3", "DIMENSION: many"), "line 3"),
        (TRIANGLE.replace("DIMENSION: 3", "DIMENSION: 99999999"), "DIMENSION is wrong"),
        (TRIANGLE.replace("DIMENSION: 3", "DIMENSION: 99999999").replace("EUC_2D", "ATT"), "GB"),
        (TRIANGLE.replace("DIMENSION: 3\n", ""), "DIMENSION is missing"),
        (TRIANGLE.replace("EOF", "FIXED_EDGES_SECTION\n1 2\n-1"), "line 9.*FIXED_EDGES"),
        (TRIANGLE.replace("TSP", "CVRP"), "CVRP"),
        (TRIANGLE.replace("2 30", "1 30"), "each city"),
        (TRIANGLE.replace("30 40", "30,5 40"), "line 8.*decimal point"),
        (TRIANGLE.replace("30 40", "nan 40"), "line 8"),
        (TRIANGLE.encode("utf-16"), "UTF-8"),
        (explicit("UPPER_ROW", "1 2 3 4 5"), "needs 6"),
        (explicit("SPIRAL", "1"), "SPIRAL"),
        ("x,y\n1,2", "line 1"),
        ("", "missing"),
    ],
)
def test_refusals(text, message, read):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_tour_file(read):
    assert read("DIMENSION: 3\nTOUR_SECTION\n3 1\n2\n-1\nEOF", read_tour).tolist() == [2, 0, 1]
    with pytest.raises(ValueError, match="each city"):
        read("DIMENSION: 3\nTOUR_SECTION\n3 1", read_tour)


def test_published_tours_have_their_published_lengths(data):
    listed = json.loads((data / "tsplib/optima.json").read_text())
    del listed["linhp318"]  # its fixed edge is refused
    for name, entry in listed.items():
        problem = read_tsplib(data / "tsplib" / entry["file"])
        assert problem.cities == entry["dimension"], name
        if entry.get("tour_file"):
            tour = read_tour(data / "tsplib" / entry["tour_file"])
            assert float(problem.length(tour)) == entry["optimum"], name
