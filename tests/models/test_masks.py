import pytest

from crossbayes import StudyError
from crossbayes.studies.load import load_study


def study_with(prepared):
    model = {"prepared": prepared, "priors": {"mu[2]": "Normal(0, 1)"}, "likelihoods": {"z": "Normal(mu[x > 2], 1)"}}
    return {"model": model, "data": {"y": [1, 2.5, -1], "x": [1, 3, 5]}}


@pytest.mark.parametrize("prepared", [{"z": "y[y > 0]"}, {"kept": "y > 0", "z": "y[kept]"}])
def test_a_mask_is_not_taken_for_positions(prepared):
    with pytest.raises(StudyError, match="an index gives positions"):
        load_study(study_with(prepared))


def test_a_condition_may_still_choose_between_two_elements():
    assert load_study(study_with({"z": "y"})).checked.values["z"].tolist() == [1, 2.5, -1]
