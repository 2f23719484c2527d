"""The proofs in stress/, in a small form and without their verdicts on time and memory."""

import pytest
from stress import overload, soak

SCHEMA = overload.SCHEMA


def test_overload_is_answered_with_refusals(db):
    scale = overload.Scale(connections=30, slow_readers=1, unread_mib=16, seconds=1)
    verdicts = [verdict for verdict in overload.overload(db, scale) if not verdict.is_timed]
    assert verdicts and all(verdict.holds for verdict in verdicts), verdicts


def test_running_out_of_descriptors_is_survived(db):
    assert overload.run_out_of_descriptors(db).holds


@pytest.mark.parametrize(
    "samples, is_flat",
    [([1, 9, 9, 10, 9], True), ([9, 9, 10, 11, 12], False), ([9, 9, 20, 9, 9], False)],
)
def test_the_soak_tells_growth_from_warm_up(samples, is_flat):
    assert soak.judge("memory", samples, most_growth=2).holds == is_flat
