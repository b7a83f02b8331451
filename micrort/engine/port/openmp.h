/* Decides how many threads OpenMP may be asked for, since libgomp ends the process if the system refuses it one.
 *
 * libgomp keeps a pool for each calling thread, which holds the workers of that thread's last team: a smaller team ends
 * the spare ones, and a larger one starts more. `pool` follows it. Before a team would grow, as many threads of our own
 * are started and ended, and the team gets only what those could get. A team that doesn't grow costs no system call.
 *
 *     size = reserve_team(wanted);
 *     if (size > 1) in a parallel region of that size, each thread first calls join_team(the caller's own_pool())
 */
#pragma once
#include "platform.h"

#if !defined(_OPENMP) || defined(_WIN32) /* Windows has no fork, and no limit on processes that counts threads. */

#define reserve_team(wanted) (HAS_OPENMP ? (wanted) : 1)
#define own_pool() NULL
#define join_team(pool) (void)(pool)
#define dismiss_workers() (void)0

#else

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

enum {
    MAX_WORKERS = 255,
    DEPARTURE_COUNTERS = 256,
    RETRY_NANOSECONDS = 100 * 1000 * 1000, /* after a refusal, until threads are asked for again */
    EXIT_NANOSECONDS = 1000 * 1000 * 1000  /* the longest wait for an ended thread, which a debugger can hold */
};

typedef struct {
    int workers;
    int wanted;           /* threads, for the team that is starting */
    int is_growing;       /* whether this thread holds `growth_lock` */
    int64_t retry_at;
    unsigned *departures; /* counts the workers that have ended, as other code's teams can make them do */
    unsigned known_departures; /* those that `workers` allows for, which may be still to come */
} Pool;

static __thread Pool pool;

/* Workers outlive their calling thread, so the counters can't be its own. Sharing one costs only a needless probe. */
static unsigned departure_counters[DEPARTURE_COUNTERS], pool_count;
static pthread_key_t departure_key;
static int is_set_up;

/* Held from a probe until its team has started, so that two callers never count on the same room. */
static int growth_lock;

/* Ends the calling thread's workers. A forked child would otherwise wait for them for ever. */
static void dismiss_workers(void) {
#if !defined(__clang__) && __GNUC__ >= 9
    omp_pause_resource_all(omp_pause_soft);
#endif
    pool.workers = 0;
    pool.retry_at = 0;
}

static void unlock_growth(void) { atomic_write(&growth_lock, 0); }

static void note_departure(void *counter) { atomic_add((unsigned *)counter, 1); }

static void set_up(void) {
    is_set_up = !pthread_atfork(dismiss_workers, NULL, unlock_growth) && !pthread_key_create(&departure_key, note_departure);
}

/* Workers may also outlive this library's code. */
__attribute__((destructor)) static void tear_down(void) {
    if (is_set_up) pthread_key_delete(departure_key);
}

/* Returns the size of stack that the environment gives OpenMP's workers, or 0 for the system's default. */
static size_t worker_stack_bytes(void) {
    static const char *const names[] = {"OMP_STACKSIZE", "GOMP_STACKSIZE", "OMP_STACKSIZE_ALL"};
    static const char units[] = "bBkKmMgG";
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *text = getenv(names[i]);
        size_t number = text ? strtoul(text, &text, 10) : 0;
        if (!number) continue;
        while (*text == ' ' || *text == '\t') text++;
        const char *unit = strchr(units, *text ? *text : 'k');
        if (unit) return number << (unit - units) / 2 * 10;
    }
    return 0;
}

typedef struct {
    pthread_t thread;
    pthread_mutex_t *gate;
    long id;
} Probe;

static void *wait_at_gate(void *argument) {
    Probe *probe = argument;
#ifdef __linux__
    probe->id = syscall(SYS_gettid);
#endif
    pthread_mutex_lock(probe->gate);
    pthread_mutex_unlock(probe->gate);
    return NULL;
}

/* Returns whether the thread's room is free again. Linux counts it against the limits for a moment after the join. */
static int end_probe(const Probe *probe) {
    pthread_join(probe->thread, NULL);
#ifdef __linux__
    int64_t deadline = nanoseconds() + EXIT_NANOSECONDS;
    while (!syscall(SYS_tgkill, (long)getpid(), probe->id, 0L)) {
        if (nanoseconds() > deadline) return 0;
        yield_cpu();
    }
#endif
    return 1;
}

/* Returns how many more threads the system allows, up to `wanted`. */
static int available_threads(int wanted) {
    Probe probes[MAX_WORKERS];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    size_t stack_bytes = worker_stack_bytes();
    int started = 0, available = 0;
    if (pthread_attr_init(&attributes)) return 0;
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_mutex_lock(&gate);
    for (; started < wanted && started < MAX_WORKERS; started++) {
        probes[started].gate = &gate;
        if (pthread_create(&probes[started].thread, &attributes, wait_at_gate, &probes[started])) break;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) available += end_probe(&probes[i]);
    pthread_attr_destroy(&attributes);
    return available;
}

static int pool_is_intact(void) { return (int)(atomic_read(pool.departures) - pool.known_departures) <= 0; }

/* Returns how many workers a team can have, up to `wanted`, when the pool may hold too few. */
static int available_workers(int wanted) {
    if (omp_get_level()) return available_threads(wanted); /* A nested team takes nothing from the pool. */
    if (pool_is_intact()) return pool.workers + available_threads(wanted - pool.workers);
    /* How many are left is unknown. That matters only if there is no room for a whole new team. */
    int available = available_threads(wanted);
    if (available < wanted) {
        dismiss_workers();
        available = available_threads(wanted);
    }
    pool.workers = 0;
    pool.known_departures = atomic_read(pool.departures);
    return available;
}

/* Returns the size of team, up to `wanted` and counting the calling thread, that can safely be started now. */
static int reserve_team(int wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    if (!is_set_up || omp_get_active_level() >= omp_get_max_active_levels()) return 1;
    if (!pool.departures) pool.departures = &departure_counters[atomic_add(&pool_count, 1) % DEPARTURE_COUNTERS];
    pool.wanted = wanted;
    if (!omp_get_level() && pool_is_intact()) {
        if (wanted <= pool.workers + 1) return wanted;
        if (nanoseconds() < pool.retry_at) return pool.workers + 1;
    }
    while (!atomic_swap_if(&growth_lock, 0, 1)) yield_cpu();
    int size = 1 + available_workers(wanted - 1);
    if (size < wanted) pool.retry_at = nanoseconds() + RETRY_NANOSECONDS;
    pool.is_growing = size > 1;
    if (!pool.is_growing) unlock_growth();
    return size;
}

#define own_pool() ((void *)&pool)

/* Records the team that really started, which OpenMP's own settings may have made smaller than was asked. */
static void join_team(void *callers_pool) {
    int size = omp_get_num_threads(), is_pooled = omp_get_level() == 1;
    if (omp_get_thread_num()) {
        if (is_pooled) pthread_setspecific(departure_key, ((Pool *)callers_pool)->departures);
        return;
    }
    if (is_pooled && size > 1) {
        if (pool.workers > size - 1) pool.known_departures += pool.workers - (size - 1);
        pool.workers = size - 1;
    }
    if (pool.is_growing) {
        if (size < pool.wanted) pool.retry_at = nanoseconds() + RETRY_NANOSECONDS;
        pool.is_growing = 0;
        unlock_growth();
    }
}

#endif
