/* process FILE.mrt stop|fork|limit|payoff|turns: runs a model of one input and one output through what can befall a process. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <micrort.h>

enum { CANNOT_LIMIT = 77, PATIENCE = 120 /* seconds, only so that a hang fails */, FIRST_SPARE_USER = 20000 };

static _Alignas(MICRORT_ALIGNMENT) char file[1 << 22];
static micrort_model *model;
static micrort_input input;
static micrort_output expected;
static micrort_context *volatile to_stop;

static micrort_context *new_context(size_t threads, micrort_dispatch dispatch) {
    micrort_context_options options = {sizeof options, threads, dispatch, NULL};
    size_t bytes = micrort_context_bytes(model, threads);
    micrort_context *context;
    assert(!micrort_make_context(model, &options, malloc(bytes), bytes, &context, NULL));
    return context;
}

static void open_model(const char *path) {
    size_t file_bytes = fread(file, 1, sizeof file, fopen(path, "rb")), bytes;
    micrort_tensor_info info = {.size = sizeof info};
    assert(!micrort_model_bytes(file, file_bytes, &bytes, NULL));
    assert(!micrort_open(file, file_bytes, NULL, malloc(bytes), bytes, &model, NULL));
    assert(!micrort_input_info(model, 0, &info));
    float *x = malloc(info.bytes);
    for (size_t i = 0; i < info.bytes / sizeof *x; i++) x[i] = i % 7 - 2.5f;
    input = (micrort_input){x, info.bytes};
    assert(!micrort_output_info(model, 0, &info));
    expected = (micrort_output){malloc(info.bytes), info.bytes};
    assert(!micrort_run(new_context(1, NULL), &input, 1, &expected, 1, NULL));
}

/* A run that says it has finished must be right. */
static micrort_status run(micrort_context *context) {
    micrort_output output = {calloc(1, expected.bytes), expected.bytes};
    micrort_error error = {.size = sizeof error};
    micrort_status status = micrort_run(context, &input, 1, &output, 1, &error);
    assert(status ? strstr(error.message, "stopped") != NULL : !memcmp(output.data, expected.data, output.bytes));
    free(output.data);
    return status;
}

static void *stop_when_running(void *context) {
    while (!micrort_stop(context)) sched_yield();
    return NULL;
}

static void stop_on_signal(int number) { (void)number, micrort_stop(to_stop); }

static void stop_then_work(void *user, micrort_worker worker, void *run, size_t count) {
    (void)user, micrort_stop(to_stop);
    while (count--) worker(run, count);
}

static void stopping(void) {
    assert(!micrort_stop(NULL));
    signal(SIGVTALRM, stop_on_signal);
    for (size_t threads = 1; threads <= 3; threads += 2) {
        micrort_context *context = new_context(threads, NULL);
        pthread_t other;
        assert(!pthread_create(&other, NULL, stop_when_running, context));
        assert(run(context) == MICRORT_STOPPED);
        pthread_join(other, NULL);

        to_stop = context;
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
        assert(run(context) == MICRORT_STOPPED);
        to_stop = NULL;
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);

        assert(!micrort_stop(context) && !run(context));
    }
    micrort_context *lent = to_stop = new_context(2, stop_then_work);
    assert(run(lent) == MICRORT_STOPPED);
    to_stop = NULL;
    assert(!run(lent));
}

static void forking(micrort_context *context, int generations) {
    int status;
    assert(!run(context));
    if (!generations) return;
    if (!fork()) {
        alarm(PATIENCE);
        forking(context, generations - 1);
        _exit(0);
    }
    assert(wait(&status) > 0 && !status && !run(context));
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void allow_threads(rlim_t count) {
    struct rlimit limit;
    assert(!getrlimit(RLIMIT_NPROC, &limit));
    limit.rlim_cur = count;
    assert(!setrlimit(RLIMIT_NPROC, &limit));
}

static pthread_barrier_t callers_ready;

static void *alternate(void *unused) {
    micrort_context *contexts[] = {new_context(8, NULL), new_context(2, NULL), new_context(3, NULL)};
    pthread_barrier_wait(&callers_ready);
    for (int i = 0; i < 150; i++) assert(!run(contexts[i % 3]));
    return unused;
}

/* Root has no limit, and a user with no other process has one that can be counted on. */
static void limited(void) {
    if (setuid(FIRST_SPARE_USER + getpid() % 40000)) exit(CANNOT_LIMIT);
    micrort_context *context = new_context(8, NULL);
    allow_threads(1);
    assert(!run(context) && count_threads() == 1);
    allow_threads(4);
    while (count_threads() < 4) assert(!run(context));

    /* The program's own team ends two of the workers, and then their room is gone. */
#pragma omp parallel num_threads(2)
    sched_yield();
    while (count_threads() > 2) sched_yield();
    allow_threads(2);
    assert(!run(context));

    allow_threads(8);
#pragma omp parallel num_threads(2)
    assert(!run(new_context(8, NULL)));

    pthread_t callers[2];
    pthread_barrier_init(&callers_ready, NULL, 3);
    for (int i = 0; i < 2; i++) assert(!pthread_create(&callers[i], NULL, alternate, NULL));
    alternate(NULL);
    for (int i = 0; i < 2; i++) pthread_join(callers[i], NULL);
}

static void last_does_all(void *user, micrort_worker worker, void *run, size_t count) {
    (void)user;
    while (count--) worker(run, count);
}

static void first_does_all(void *user, micrort_worker worker, void *run, size_t count) {
    (void)user;
    for (size_t i = 0; i < count; i++) worker(run, i);
}

static void taking_turns(void) {
    for (size_t threads = 2; threads <= 16; threads++)
        assert(!run(new_context(threads, first_does_all)) && !run(new_context(threads, last_does_all)));
}

/* Once this clock is started, a run on one thread takes ALONE nanoseconds by it, and a shared one takes `together`. */
enum { ALONE = 200000, RUNS = 2000 };
static int64_t pretended_time, together;
static int shared_runs;

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (!pretended_time) return syscall(SYS_clock_gettime, clock, now);
    pretended_time += ALONE;
    *now = (struct timespec){pretended_time / 1000000000, pretended_time % 1000000000};
    return 0;
}

static void take_time(void *user, micrort_worker worker, void *run, size_t count) {
    last_does_all(user, worker, run, count);
    pretended_time += together - ALONE;
    shared_runs++;
}

/* Returns the time of many runs over that on one thread, where a shared run takes so many times as long as one alone. */
static double slowdown(micrort_context *context, double factor) {
    together = factor * ALONE, shared_runs = 0;
    for (int i = 0; i < RUNS; i++) assert(!run(context));
    return 1 + (factor - 1) * shared_runs / RUNS;
}

static void paying_off(void) {
    pretended_time = 1000000000;
    assert(slowdown(new_context(2, take_time), 1.1) < 1.02);
    assert(slowdown(new_context(2, take_time), 3) < 1.05);
    micrort_context *context = new_context(2, take_time);
    assert(slowdown(context, 0.6) < 0.61);
    assert(slowdown(context, 2) < 1.05);
    assert(slowdown(context, 0.6) < 0.65);

    together = 1000 * ALONE; /* One long stall is put down to chance. */
    assert(!run(context) && slowdown(context, 0.6) < 0.61);
}

int main(int argc, char **argv) {
    assert(argc == 3);
    alarm(PATIENCE);
    open_model(argv[1]);
    if (!strcmp(argv[2], "stop")) stopping();
    else if (!strcmp(argv[2], "fork")) forking(new_context(3, NULL), 2);
    else if (!strcmp(argv[2], "payoff")) paying_off();
    else if (!strcmp(argv[2], "turns")) taking_turns();
    else limited();
    return 0;
}
