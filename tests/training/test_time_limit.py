from itertools import count

import pytest
from scenes import Notes, scenes

import hingebox as hb
from hingebox.methods.pace import Pace
from hingebox.training.amounts import limit_seconds


@pytest.mark.parametrize("looks", [1, 25, 45, 110])
def test_any_time_limit_gives_a_model_of_every_class(looks, monkeypatch):
    clock, notes = count(), Notes()
    monkeypatch.setattr(Pace, "elapsed", property(lambda _: next(clock)))
    detector = hb.train(scenes(6, ("wedge", "tee")), time_limit=looks, progress=notes)
    assert detector.training["cut_short"] and "time limit" in notes.text
    assert notes.done < 0.8 * notes.expected
    assert (
        min(each.ap50 for each in hb.evaluate(detector, scenes(6, ("wedge", "tee"), 1)).classes.values())
        > 0.8
    )


def test_durations():
    assert [limit_seconds(each) for each in (90, "90s", "1.5 min", "1h30m", "2 Hours")] == [
        90,
        90,
        90,
        5400,
        7200,
    ]
    for wrong in ("soon", "-5m", 0, "1h30", "5 months", "500ms"):
        with pytest.raises(hb.HingeboxError, match="such as 90s"):
            limit_seconds(wrong)
