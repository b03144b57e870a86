import io

import numpy as np
import pytest

import jaxneuro as jn


@pytest.fixture
def ax():
    return jn.plot.panels()[1][0]


def test_a_heat_map_sorts_its_axes_and_keeps_names_as_text(ax):
    result = jn.sweep(lambda **p: p[r"$\oops$"] * p["b"], {r"$\oops$": [2, 1], "b": [1, 2, 3]})
    assert jn.plot.sweep(result, ax=ax, label=r"$\no$") is ax
    assert (ax.get_ylabel(), ax.get_xlabel()) == (r"$\oops$", "b")
    assert ax.collections[0].get_array().tolist() == [[1, 2, 3], [2, 4, 6]]
    ax.figure.savefig(io.BytesIO())


def test_a_line_averages_repeats(ax, key):
    result = jn.sweep(lambda a, key: 2 * a, {"a": [1, 2]}, key=key, repeats=3)
    assert jn.plot.sweep(result, ax=ax).lines[0].get_ydata().tolist() == [2, 4]


def test_a_sweep_of_results_asks_which_part_to_draw(ax):
    with pytest.raises(ValueError, match="second argument"):
        jn.plot.sweep(jn.sweep(lambda a: {"x": a}, {"a": [1, 2]}), ax=ax)


def test_a_tour_without_coordinates_is_drawn_true_to_its_distances(ax):
    problem = jn.problems.TSP([[0, 3, 5], [3, 0, 4], [5, 4, 0]])
    points = jn.plot.tour(problem, [0, 1, 2], ax=ax).lines[0].get_xydata()
    np.testing.assert_allclose(np.linalg.norm(np.diff(points, axis=0), axis=1), [3, 4, 5])


def test_states_are_drawn_against_their_steps(ax):
    run = jn.run(lambda x: x + 1, 0.0, 6, every=2)
    assert jn.plot.states(run, ax=ax, every=2).lines[0].get_xydata().tolist() == [
        [2, 2],
        [4, 4],
        [6, 6],
    ]


def test_a_diagram_puts_ink_on_the_attractor_alone(ax):
    diagram = jn.maps.bifurcation_diagram(jn.maps.Logistic(), "r", [3.2, 2.5, 4.5], 0.3)
    ink = jn.plot.bifurcation(diagram, ax=ax).collections[0].get_array()
    assert np.count_nonzero(ink, axis=0).tolist() == [1, 2, 0]
    assert ax.get_xlabel() == "r"


def test_the_evidence_marks_the_answer(ax):
    found = jn.series.embedding(np.sin(0.2 * np.arange(500)))
    assert jn.plot.evidence(found, ax=ax).lines[1].get_xdata()[0] == found.delay


@pytest.mark.long
def test_a_plane_of_periods_sets_chaos_and_escape_apart(ax):
    def attractor(r, x0):
        return jn.maps.attractor_period(jn.maps.Logistic(r), x0)

    plane = jn.sweep(attractor, {"x0": [0.3, 0.4], "r": [2.5, 3.2, 3.9, 4.5]})
    jn.plot.periods(plane, ax=ax).figure.savefig(io.BytesIO())
    mesh = ax.collections[0]
    assert len({tuple(colour) for colour in mesh.get_facecolors()}) == 4
