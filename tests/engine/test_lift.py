import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recsys.engine import lift


def test_one_look_at_equal_arms_is_the_textbook_interval():
    random = np.random.default_rng(0)
    outcome, treated = random.exponential(3, 4000), np.arange(4000) % 2 == 0
    found = lift.compare(outcome, treated, sequential=False).difference
    textbook = stats.ttest_ind(outcome[treated], outcome[~treated], equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(textbook, abs=1e-3)


@pytest.mark.parametrize(
    ("outcome", "treated"), [([], []), ([1, 0], [1, 1]), ([0] * 200, [0, 1] * 100), ([9] + [0] * 199, [1, 0] * 100)]
)
def test_too_little_data_gives_no_interval(outcome, treated):
    found = lift.compare(np.array(outcome), np.array(treated), np.zeros(len(outcome))).difference
    assert (found.low, found.high, found.sign) == (None, None, 0)


def test_per_cent_and_money_agree_on_whether_there_is_a_lift():
    random, signs = np.random.default_rng(1), set()
    for _ in range(100):
        earlier, treated = random.exponential(5, 1500), random.random(1500) < 0.8
        found = lift.compare((earlier + random.exponential(5, 1500)) * (1 + 0.1 * treated), treated, earlier)
        assert found.relative.sign == found.difference.sign
        signs.add(found.difference.sign)
    assert signs == {0, 1}


def test_a_split_is_off_only_beyond_chance():
    assert lift.split_is_off([5300, 4700], [50, 50])
    assert not lift.split_is_off([5100, 4900], [50, 50])
    assert not lift.split_is_off([0, 0], [10, 90])


def test_the_mens_email_of_hillstrom(public_data):
    table = pd.read_parquet(public_data / "hillstrom" / "table.parquet").query("segment != 'Womens E-Mail'")
    mailed = table.segment == "Mens E-Mail"
    visits, conversion, spend = (
        lift.compare(table[name], mailed).difference for name in ("visit", "conversion", "spend")
    )
    assert [round(each, 2) for each in (100 * visits.value, 100 * conversion.value, spend.value)] == [7.66, 0.68, 0.77]
    assert visits.sign == conversion.sign == spend.sign == 1
