"""A constant that does nothing can be neither set nor swept."""

import pytest

import crossbayes
from tests.helpers import run, study

REPLACED = {"extends": "jzs_two_sample_from_t", "priors": {"delta": "StudentT(3, 0.35, 0.102)"}}
SUMMARY = {"t": -0.9, "n1": 53, "n2": 57}
CONSTANTS = {"r": 1, "base": 2, "wide": "3 * base", "null": 0, "shown": 5, "dropped": 1}
MANY = study(
    {"m": "Normal(0, r)", "g": "HalfNormal(dropped)", "a": "Normal(0, g)"},
    {"y": "Normal(m + a, spread)"},
    {"H0": "m == null and a == 0", "H1": "a == 0"},
    {"y": 1},
    constants=CONSTANTS,
    prepared={"spread": "sqrt(wide)"},
    deterministics={"scaled": "shown * m"},
)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ({"model": REPLACED, "data": SUMMARY}, {"sensitivity": {"r": [0.2, 1.4]}}),
        ({"model": REPLACED, "data": SUMMARY}, {"constants": {"r": 1}}),
        ({"model": REPLACED | {"constants": {"r": 1}}, "data": SUMMARY}, {}),
        (MANY, {"sensitivity": {"shown": [1, 2]}}),
        (MANY, {"sensitivity": {"r": [1, 2], "dropped": [1, 2]}}),
        (MANY, {"constants": {"dropped": 2}}),
    ],
)
def test_refused(source, options):
    with pytest.raises(crossbayes.StudyError, match=r"the constant (r|shown|dropped),"):
        run(source, **options)


def test_a_constant_counts_through_other_constants_prepared_values_and_hypotheses():
    points = run(MANY, sensitivity={"base": [1, 2], "null": [0, 1], "r": [1]}, constants={"shown": 2})["sensitivity"]
    assert len({point["hypotheses"]["H1"]["log_bf"] for point in points}) == 4


def test_a_stored_study_with_an_inherited_unused_constant_runs_again(tmp_path):
    first = run({"model": REPLACED, "data": SUMMARY}, out=tmp_path / "out")
    assert run(tmp_path / "out" / "study.yaml")["hypotheses"] == first["hypotheses"]


def test_nested_concat_is_refused_before_it_is_built():
    prepared = {"c0": "concat(y, y)"} | {f"c{i + 1}": f"concat({', '.join([f'c{i}'] * 40)})" for i in range(12)}
    with pytest.raises(crossbayes.StudyError, match="elements"):
        run(study({"m": "Normal(0, 1)"}, {"y": "Normal(m, 1)"}, data={"y": [0.1, 0.4]}, prepared=prepared))
