import weakref

import numpy as np

from micrort.host.staging import SLAB_BYTES, staged_zeros, staging


def test_arrays_share_slabs_which_go_with_the_last_of_them():
    with staging():
        arrays = [staged_zeros((3, 50_001), np.dtype(np.float32)) for _ in range(20)]
    assert sum(array.nbytes for array in arrays) > SLAB_BYTES
    for number, array in enumerate(arrays):
        assert array.flags.aligned and not array.any()
        array[...] = number + 1
    assert [np.unique(array).item() for array in arrays] == list(range(1, 21))
    assert arrays[0].base is arrays[1].base is not arrays[-1].base
    slab = weakref.ref(arrays[0].base)
    del arrays[:-1]
    assert slab() is None
