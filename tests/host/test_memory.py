import pytest

from micrort.host.memory import CACHE_LINE, HUGE_PAGE, allocate


@pytest.mark.parametrize(
    ("size", "alignment"),
    [(1, CACHE_LINE), (HUGE_PAGE // 4, CACHE_LINE), (HUGE_PAGE // 2, HUGE_PAGE), (HUGE_PAGE * 5 // 4, HUGE_PAGE)],
)
def test_a_block_that_half_fills_a_huge_page_starts_one(size, alignment):
    block = allocate(size)
    assert (block.size, block.ctypes.data % alignment, block.any()) == (size, 0, False)
