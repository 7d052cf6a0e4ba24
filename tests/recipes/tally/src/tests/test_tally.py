import tally


def test_step():
    assert tally.STEP == 2


def test_needs_a_gpu():
    raise AssertionError("this one is disabled unless the GPU check runs")
