# Random numbers as Python sees them.

# needs core: run

from libc.stdint cimport uint64_t

import os

cdef uint64_t process_entropy = 0


def renew_entropy():
    """Make the generators that a forked child has inherited differ from its parent's, unless they have a seed."""
    global process_entropy
    process_entropy = int.from_bytes(os.urandom(8), "little")


cdef class Generator:
    """A model's place in its sequence of runs. Each run takes the next, under the GIL."""

    cdef Randomness state

    def __init__(self):
        self.state.entropy = int.from_bytes(os.urandom(8), "little")

    def seed(self, uint64_t seed):
        self.state = Randomness(seed, 0, 0)

    cdef Randomness start_run(self) noexcept:
        cdef Randomness randomness = self.state
        self.state.runs += 1
        if randomness.entropy:
            randomness.entropy += process_entropy
        return randomness

    def next_run(self):
        """Count a run that is not the engine's, and return its seed, its entropy and its number."""
        cdef Randomness randomness = self.start_run()
        return randomness.seed, randomness.entropy, randomness.runs
