/* flows FILE.mrt: holds the library to what micrort.h says of models with blocks. test_flows.py makes the model:
 *
 *     numbers = the first `turns` whole numbers as int64, from a loop that never ends if `turns` is negative */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <micrort.h>

#define REFUSED(call, status, words) (assert((call) == status), assert(strstr(error.message, words)))

enum { SMALL = 1 << 15, MANY = 5000 };

static _Alignas(MICRORT_ALIGNMENT) char file[1 << 20];
static micrort_model *model;
static micrort_context *context;
static micrort_error error = {.size = sizeof error};
static micrort_tensor_info info = {.size = sizeof info};
static int64_t turns, numbers[MANY];
static char small[SMALL];
static const micrort_input input = {&turns, sizeof turns};
static const micrort_output whole = {numbers, sizeof numbers};

static micrort_status run(int64_t count, micrort_output output) {
    turns = count;
    return micrort_run(context, &input, 1, &output, 1, &error);
}

static void results(void) {
    const void *data;
    assert(!micrort_output_info(model, 0, &info) && info.shape[0] == MICRORT_FREE && !info.bytes);
    assert(micrort_result(context, 0, &info, &data) == MICRORT_BAD_ARGUMENT);
    assert(!run(3, whole) && numbers[2] == 2 && !micrort_bytes_to_resume(context));
    assert(!micrort_result(context, 0, &info, NULL) && info.rank == 1 && info.shape[0] == 3 && info.bytes == 24);
    assert(micrort_result(context, 1, &info, NULL) == MICRORT_BAD_ARGUMENT);
    REFUSED(run(5, (micrort_output){numbers, 39}), MICRORT_BAD_ARGUMENT, "has 39 bytes, but the tensor has 40");
    assert(!micrort_result(context, 0, &info, &data) && ((const int64_t *)data)[4] == 4 && !numbers[3]);
    assert(!run(0, (micrort_output){NULL, 0}) && !micrort_result(context, 0, &info, &data) && !info.bytes);
    REFUSED(run(1, (micrort_output){small + SMALL - 8, 8}), MICRORT_BAD_ARGUMENT, "overlaps");
}

static void growing(void) {
    static char other[SMALL];
    REFUSED(micrort_resume(context, &whole, 1, &error), MICRORT_BAD_ARGUMENT, "memory");
    REFUSED(run(MANY, whole), MICRORT_NEEDS_MEMORY, "more memory");
    assert(micrort_bytes_to_resume(context) > SMALL && micrort_result(context, 0, &info, NULL));
    assert(micrort_resume(context, &whole, 1, NULL) == MICRORT_NEEDS_MEMORY);
    assert(!run(2, whole) && !micrort_bytes_to_resume(context)); /* It gave up on that run. */

    micrort_status status = run(MANY, whole);
    REFUSED(micrort_move_context(context, other, SMALL - 1, &context, &error), MICRORT_BAD_ARGUMENT, "needed");
    REFUSED(micrort_move_context(context, small, SMALL, &context, &error), MICRORT_BAD_ARGUMENT, "overlaps");
    for (int moves = 0; status == MICRORT_NEEDS_MEMORY; moves++) {
        size_t bytes = micrort_bytes_to_resume(context);
        assert(moves < 20 && !micrort_move_context(context, (char *)malloc(bytes + 1) + 1, bytes, &context, NULL));
        memset(small, 0xFF, SMALL);
        status = micrort_resume(context, &whole, 1, NULL);
    }
    assert(!status);
    for (int64_t i = 0; i < MANY; i++) assert(numbers[i] == i);
}

static void *stop(void *unused) {
    while (!micrort_stop(context)) sched_yield();
    return unused;
}

static void stopping(void) {
    pthread_t thread;
    assert(!pthread_create(&thread, NULL, stop, NULL));
    REFUSED(run(-1, whole), MICRORT_STOPPED, "stopped");
    assert(!pthread_join(thread, NULL) && !run(4, whole));
}

int main(int argc, char **argv) {
    assert(argc == 2);
    size_t file_bytes = fread(file, 1, sizeof file, fopen(argv[1], "rb")), bytes;
    assert(!micrort_model_bytes(file, file_bytes, &bytes, NULL));
    assert(!micrort_open(file, file_bytes, NULL, malloc(bytes), bytes, &model, NULL));
    assert(micrort_has_blocks(model) && !micrort_has_free_sizes(model) && !micrort_has_blocks(NULL));
    REFUSED(micrort_make_context(model, NULL, small, 64, &context, &error), MICRORT_BAD_ARGUMENT, "needed");
    assert(!micrort_make_context(model, NULL, small, SMALL, &context, NULL));
    results();
    growing();
    stopping();
    puts("as it says");
    return 0;
}
