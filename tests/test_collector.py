import gc
import weakref

from tiltyard.collector import collector_paused, old_objects_ignored


class Cycle:
    def __init__(self):
        self.itself = self


def test_the_collector_is_left_as_it_was_found():
    with collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()


def test_old_garbage_waits_for_the_end_of_the_block_and_new_garbage_does_not():
    gc.freeze()  # as on Python 3.12, which starts with some frozen
    kept = Cycle()
    old = weakref.ref(kept)
    with old_objects_ignored():
        del kept
        new = weakref.ref(Cycle())
        gc.collect()
        assert (old() is None, new() is None) == (False, True)
    gc.collect()
    assert old() is None
