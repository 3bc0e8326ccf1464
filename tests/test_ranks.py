import pytest

from aedstream.messages.ranks import Rank, rank_of


@pytest.mark.parametrize(
    ("rank", "labels"),
    [
        (Rank.WARNING, ["alarm", "co_alarm", "smoke_alarm", "Gas alarm"]),
        (
            Rank.ATTENTION,
            ["knock", "doorbell", "baby_cry", "low_battery", "front-bell", "Front door"],
        ),
        (Rank.EVERYDAY, ["speech", "keyboard", "dog_bark", "alarm_clock", "dumbbell", ""]),
    ],
)
def test_taught_labels_are_ranked_by_their_words(rank, labels):
    assert {rank_of(label) for label in labels} == {rank}
