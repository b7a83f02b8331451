cdef extern from "port/amx.h" nogil:
    enum:
        AMX_ROWS
        AMX_ROW_BYTES
        UPPER_LEFT
        UPPER_RIGHT
        LOWER_LEFT
        LOWER_RIGHT
        UPPER_PIXELS
        LOWER_PIXELS
        LEFT_WEIGHTS
        RIGHT_WEIGHTS

    ctypedef struct AmxLoan:
        int quads

    void borrow_amx(AmxLoan*, int quads)  # shapes the registers for products of that depth
    void return_amx(AmxLoan*)
    int lowest_bit "__builtin_ctz"(unsigned)

    # These take registers by the names above, never in variables.
    void amx_load(int to, const void*, Py_ssize_t stride)
    void amx_load_or_stream(int to, const void*, Py_ssize_t stride, bint streams)  # what is streamed leaves L1 first
    void amx_store(int source, void*, Py_ssize_t stride)
    void amx_dot(int sums, int pixels, int weights)
    void amx_dot_bfloat16(int sums, int pixels, int weights)  # for which a quad is a pair of those
