# The memory of a flow: a fixed number of chunks, which take and give back room in one stretch of bytes.
#
# A chunk goes into the first gap that holds it, so a value that a loop carries alternates between two places. If no gap
# does, all chunks slide down. So a request fails only if the sizes add up to more than there is, and a chunk's address
# holds only until the next request. The heap keeps offsets and no pointers, so it can be copied to a larger one.


from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove


cdef struct Chunk:
    size_t offset, size  # both multiples of ALIGNMENT
    uint32_t before, after  # its neighbours. Those of one that holds nothing are itself
    # Chunk 0 is no chunk. It joins the two ends of the list.


cdef struct Heap:
    Chunk* chunks
    char* data
    size_t size
    size_t* used


cdef void clear_heap(const Heap* heap, size_t chunk_count) noexcept nogil:
    cdef size_t i
    for i in range(chunk_count):
        heap.chunks[i] = Chunk(0, 0, i, i)
    heap.used[0] = 0


cdef inline bint is_held(const Heap* heap, size_t number) noexcept nogil:
    return heap.chunks[number].after != number


cdef inline char* address_of(const Heap* heap, size_t number) noexcept nogil:
    return heap.data + heap.chunks[number].offset


cdef inline size_t end_of(const Heap* heap, size_t number) noexcept nogil:
    return heap.chunks[number].offset + heap.chunks[number].size


cdef inline size_t top_of(const Heap* heap) noexcept nogil:
    return end_of(heap, heap.chunks[0].before)


cdef inline bint can_spare(const Heap* heap, uint64_t size) noexcept nogil:
    return size <= heap.size - heap.used[0]


cdef void give_back(const Heap* heap, size_t number) noexcept nogil:
    cdef Chunk* chunk = &heap.chunks[number]
    heap.chunks[chunk.before].after, heap.chunks[chunk.after].before = chunk.after, chunk.before
    heap.used[0] -= chunk.size
    chunk[0] = Chunk(0, 0, number, number)


cdef void put_after(const Heap* heap, size_t number, size_t before, size_t offset, size_t size) noexcept nogil:
    cdef size_t after = heap.chunks[before].after
    heap.chunks[number] = Chunk(offset, size, before, after)
    heap.chunks[before].after = heap.chunks[after].before = number
    heap.used[0] += size


cdef void close_gaps(const Heap* heap) noexcept nogil:
    cdef size_t number = heap.chunks[0].after, offset = 0
    while number:
        if heap.chunks[number].offset != offset:
            memmove(heap.data + offset, address_of(heap, number), heap.chunks[number].size)
            heap.chunks[number].offset = offset
        number, offset = heap.chunks[number].after, end_of(heap, number)


cdef char* take_chunk(const Heap* heap, size_t number, size_t size) noexcept nogil:
    """Give a chunk this many bytes in place of those that it has. The heap must have room."""
    cdef size_t before = 0, after
    give_back(heap, number)
    after = heap.chunks[0].after
    while after and heap.chunks[after].offset - end_of(heap, before) < size:
        before, after = after, heap.chunks[after].after
    if not after and heap.size - top_of(heap) < size:
        close_gaps(heap)
    put_after(heap, number, before, end_of(heap, before), size)
    return address_of(heap, number)


cdef void hand_over(const Heap* heap, size_t heir, size_t number) noexcept nogil:
    """Give one chunk's bytes to another, in place of those that it has."""
    give_back(heap, heir)
    cdef Chunk chunk = heap.chunks[number]
    give_back(heap, number)
    put_after(heap, heir, chunk.before, chunk.offset, chunk.size)
