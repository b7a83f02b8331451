# What went wrong, and a message about it, put together without stdio.

from libc.stdint cimport uint64_t
from libc.string cimport strlen


cdef extern from "micrort.h":
    enum:
        MICRORT_OK
        MICRORT_BAD_ARGUMENT
        MICRORT_BAD_FILE
        MICRORT_UNSUPPORTED
        MICRORT_TOO_LARGE
        MICRORT_BAD_INPUT
        MICRORT_STOPPED
        MICRORT_NEEDS_MEMORY


cdef struct Problem:
    int status
    Py_ssize_t step  # the one that is too large, or -1
    size_t length
    char message[256]


cdef inline void start_problem(Problem* problem) noexcept nogil:
    problem.status, problem.step = MICRORT_OK, -1
    problem.length, problem.message[0] = 0, 0


cdef void add_character(Problem* problem, char character) noexcept nogil:
    if problem.length + 1 < sizeof(problem.message):
        problem.message[problem.length], problem.message[problem.length + 1] = character, 0
        problem.length += 1


cdef void add_number(Problem* problem, uint64_t number) noexcept nogil:
    if number >= 10:
        add_number(problem, number // 10)
    add_character(problem, c'0' + number % 10)


cdef void add_text(Problem* problem, const char* text, const char* word, uint64_t a, uint64_t b) noexcept nogil:
    """Add to the message. In `text`, $ stands for the word, and each # for the next number."""
    cdef size_t i
    while text[0]:
        if text[0] == c'$':
            for i in range(strlen(word)):
                add_character(problem, word[i])
        elif text[0] == c'#':
            add_number(problem, a)
            a = b
        else:
            add_character(problem, text[0])
        text += 1


cdef bint fail(Problem* problem, int status, const char* text, const char* word=NULL, uint64_t a=0,
               uint64_t b=0) noexcept nogil:
    """Record a problem, unless there is one already. Return false, for the caller to return."""
    if not problem.status:
        problem.status = status
        add_text(problem, text, word, a, b)
    return False
