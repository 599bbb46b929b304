import gc
import weakref

from tiltyard.system.garbage import collection_paused, old_objects_ignored


class Cycle:
    def __init__(self):
        self.itself = self


def test_the_collector_is_left_as_it_was_found():
    with collection_paused():
        with collection_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()


def test_old_garbage_waits_for_the_end_of_the_block_and_new_garbage_does_not():
    gc.unfreeze()  # Python 3.12 starts with some frozen
    kept = Cycle()
    old = weakref.ref(kept)
    with old_objects_ignored():
        del kept
        new = weakref.ref(Cycle())
        gc.collect()
        assert (old() is None, new() is None) == (False, True)
    gc.collect()
    assert old() is None


def test_a_programs_own_frozen_objects_stay_frozen():
    gc.freeze()
    with old_objects_ignored():
        pass
    frozen = gc.get_freeze_count()
    gc.unfreeze()
    assert frozen
