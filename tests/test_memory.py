import numpy as np

from hingebox.memory import aligned, recycling

SHAPE = (1100, 1000)


def test_memory_is_lent_again_only_when_every_view_of_it_has_gone():
    with recycling():
        first = aligned(SHAPE)
        address, view = first.ctypes.data, first[5:].view(np.uint8)[::2]
        del first
        second = aligned(SHAPE)
        assert not np.shares_memory(second, view)
        del view
        # The system's allocator would hand the freed block to this.
        other = np.empty(SHAPE, np.float32)
        assert aligned((1090, 1000)).ctypes.data == address
        assert address % 64 == 0 and not np.shares_memory(second, other)
