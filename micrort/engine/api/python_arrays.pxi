# Arrays, bytes and problems, on their way between Python and the engine.

# needs validator: file, problems

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc
from libc.stdint cimport int64_t

from micrort.errors import LimitError, ModelError, UnsupportedError


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(void* subtype, void* stolen_dtype, int rank, const cnp.npy_intp* shape, void* strides,
                                void* data, int flags, void* parent)
    void Py_INCREF(object)


class BadInput(Exception):
    """A step met a bad index or divisor. This holds its number, not counting chain steps, and what it met."""


class StepTooLarge(Exception):
    """A step is beyond the engine's limits. This holds its number, not counting chain steps, and the reason."""


cdef new_array(int rank, const cnp.npy_intp* shape, dtype, void* elements=NULL):
    """Make a dense array, or a read-only view of elements that lie elsewhere."""
    Py_INCREF(dtype)
    try:
        return PyArray_NewFromDescr(<void*>cnp.ndarray, <void*>dtype, rank, shape, NULL, elements, 0, NULL)
    except MemoryError as error:
        raise LimitError(f"there is not enough memory for an output: {error}") from None


cdef Bytes bytes_of(cnp.ndarray block) except *:
    if not cnp.PyArray_ISCARRAY_RO(block) or (block.nbytes and <size_t>cnp.PyArray_DATA(block) % sizeof(int64_t)):
        raise ValueError("a block of bytes must be dense and aligned")
    return Bytes(cnp.PyArray_BYTES(block), block.nbytes)


cdef size_t padded_stride(cnp.ndarray array) noexcept:
    """Return the stride of an array of bytes that would be dense but for padding after each row, and otherwise 0."""
    cdef Py_ssize_t row_bytes = 1
    cdef int axis
    if cnp.PyArray_ISCARRAY_RO(array) or cnp.PyArray_ITEMSIZE(array) != 1:
        return 0
    for axis in range(cnp.PyArray_NDIM(array) - 1, 0, -1):
        if cnp.PyArray_DIM(array, axis) > 1 and cnp.PyArray_STRIDE(array, axis) != row_bytes:
            return 0
        row_bytes *= cnp.PyArray_DIM(array, axis)
    return cnp.PyArray_STRIDE(array, 0) if cnp.PyArray_STRIDE(array, 0) > row_bytes else 0


def has_padded_rows(cnp.ndarray array not None):
    return padded_stride(array) != 0


cdef raise_error(const Problem* problem):
    error = {MICRORT_UNSUPPORTED: UnsupportedError, MICRORT_TOO_LARGE: LimitError}.get(problem.status, ModelError)
    raise error(problem.message[:problem.length].decode(errors="replace"))


cdef part_of_file(cnp.ndarray file, Bytes section):
    return file[section.data - cnp.PyArray_BYTES(file):][:section.size] if section.size else file[:0]


cdef void* allocate(Py_ssize_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count or 1, size)
    if not memory:
        raise MemoryError
    return memory
