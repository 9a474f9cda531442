import gc

from subsched.runtime import collector


def test_survivors_of_a_slow_collection_are_spared_until_released(monkeypatch):
    thresholds = gc.get_threshold()
    with collector.sparing_old_objects():
        monkeypatch.setattr(collector, "SLOW_COLLECTION_SECONDS", 1e9)
        collector.release()
        gc.collect()
        assert gc.get_freeze_count() == 0
        monkeypatch.setattr(collector, "SLOW_COLLECTION_SECONDS", -1)
        gc.collect()
        assert gc.get_freeze_count() > 0
        collector.release()
    gc.collect()
    assert (gc.get_freeze_count(), gc.get_threshold()) == (0, thresholds)
