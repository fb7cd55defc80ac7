import pytest

from app.training.calibration import warn_if_far_is_unreliable
from app.training.recordings import Recording


@pytest.mark.parametrize(
    ("sexes", "warning"), [("fm" * 40, None), ("fm" * 39, "Only 1482 pairs"), ([""] * 80, "sex of 80 speakers")]
)
def test_too_few_pairs_or_missing_sex_labels_cause_a_warning(caplog, sexes, warning):
    recordings = [Recording("c", str(index), {"sex": sex}, None, 30) for index, sex in enumerate(sexes)]
    warn_if_far_is_unreliable([recordings * 2], "calibrated")
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])
