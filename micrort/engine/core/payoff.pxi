# Whether a plan's other threads pay, which only the clock can tell: their cores may be busy, asleep or far away.
#
# A few runs on one thread show what that takes. Every other run adds what it gained on those to a balance. When the
# balance is in debt, the runs go alone for many times as long as was lost, and then try again. So the loss stays a
# small part of all the time, whatever its cause. Without a clock, every run takes all its threads.

# needs core: run

from libc.stdint cimport int64_t

from micrort.engine.port.platform cimport *


cdef enum:
    TRIAL_RUNS = 3                 # on one thread, of which the quickest counts
    FIRST_TRIAL = 4                # runs that come before the first trial
    NANOSECONDS_PER_DELAY = 64000  # and one more for each so many that a run takes, since long ones seldom lose
    RUNS_BETWEEN_TRIALS = 128      # at least
    WAKING_ALLOWANCE = 50000       # nanoseconds that may be lost in waking the threads and filling their caches
    MAX_BALANCE = 4000000          # nanoseconds, unless runs are long: about one time slice
    MAX_BACKOFF = 100              # times as long as was lost


cdef inline int64_t choose_threads(Run* run) noexcept nogil:
    """Set the run's threads, and return the time, or 0 if there is nothing to learn from this run."""
    if run.threads == 1 or run.timings:
        return 0
    if run.payoff.runs_alone:
        run.threads = 1
    return nanoseconds()


cdef void count_run_alone(Payoff* payoff, double time) noexcept nogil:
    cdef double drift = 1.05  # by which each later run may raise the quickest time, since a machine can slow down
    payoff.alone = time if payoff.runs_together else min(time, payoff.alone * drift)
    payoff.together = payoff.runs_together = 0
    payoff.runs_alone -= 1


cdef inline double runs_before_trial(const Payoff* payoff) noexcept nogil:
    """Return how many runs take the team before the next trial.

    The more that the threads gain, the more a trial costs, and the less it is likely to change.
    """
    cdef double mean = payoff.together / payoff.runs_together, gain = max(payoff.alone / mean, 1)
    if not payoff.alone:
        return <int>FIRST_TRIAL + mean / <int>NANOSECONDS_PER_DELAY
    return <int>RUNS_BETWEEN_TRIALS * gain * gain * gain


cdef void count_run_together(Payoff* payoff, double time) noexcept nogil:
    cdef double max_balance = max(<int>MAX_BALANCE, 4 * payoff.alone), debt
    payoff.together += time
    payoff.runs_together += 1
    if payoff.runs_together >= runs_before_trial(payoff):
        payoff.runs_alone = TRIAL_RUNS
    if not payoff.alone:
        return
    payoff.balance += max(payoff.alone - time, -max_balance)
    if payoff.balance >= max_balance:
        payoff.balance, payoff.backoff = max_balance, 0
    elif -payoff.balance > <int>WAKING_ALLOWANCE + payoff.alone / 2:
        payoff.backoff = min(4 * payoff.backoff + 3, MAX_BACKOFF)  # One loss after long gains may be chance.
        debt = min(-payoff.balance, max_balance / 2)  # or a few stalls would cost seconds
        payoff.runs_alone = TRIAL_RUNS + <Py_ssize_t>(payoff.backoff * debt / payoff.alone)
        payoff.balance = 0


cdef void count_run(const Run* run, int64_t start) noexcept nogil:
    """Learn from a run, for which `choose_threads` gave this time."""
    if not start or run.stopped:
        return
    cdef double time = max(nanoseconds() - start, 1)
    if run.threads == 1:
        count_run_alone(run.payoff, time)
    else:
        count_run_together(run.payoff, time)
