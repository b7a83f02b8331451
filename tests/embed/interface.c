/* interface FILE.mrt: holds the library to what micrort.h says. test_library.py makes the model:
 *
 *     picked = Gather(sums, where), sums = Conv(image), with float image (1, 16, 32, 32) and int64 where (2) */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <micrort.h>

#define REFUSED(call, status, words) (assert((call) == status), assert(strstr(error.message, words)))

enum { PLANE = 32 * 32, IMAGE = 16 * PLANE };

static _Alignas(MICRORT_ALIGNMENT) char file[1 << 20];
static size_t file_bytes, model_bytes;
static char *model_memory;
static micrort_model *model;
static micrort_error error = {.size = sizeof error};
static float image[IMAGE], sums[IMAGE], picked[2 * PLANE];
static int64_t where[2] = {3, -1};
static const micrort_input inputs[2] = {{image, sizeof image}, {where, sizeof where}};
static const micrort_output outputs[2] = {{sums, sizeof sums}, {picked, sizeof picked}};

static micrort_status open_with(const micrort_open_options *options) {
    return micrort_open(file, file_bytes, options, model_memory, model_bytes, &model, &error);
}

static micrort_context *new_context(size_t threads, micrort_dispatch dispatch, void *user) {
    micrort_context_options options = {sizeof options, threads, dispatch, user};
    size_t bytes = micrort_context_bytes(model, threads);
    micrort_context *context;
    assert(!micrort_make_context(model, &options, (char *)malloc(bytes + 3) + 3, bytes, &context, NULL));
    return context;
}

/* The header and each entry of the table of sections have 32 bytes. An entry starts with a tag, flags and an offset. */
static uint64_t offset_of_weights(void) {
    size_t entry = 32;
    uint64_t offset;
    while (memcmp(file + entry, "WGHT", 4)) entry += 32;
    memcpy(&offset, file + entry + 8, sizeof offset);
    return offset;
}

static void opening(void) {
    REFUSED(micrort_model_bytes(NULL, 0, &model_bytes, &error), MICRORT_BAD_ARGUMENT, "NULL");
    REFUSED(micrort_model_bytes(file + 8, 64, &model_bytes, &error), MICRORT_BAD_ARGUMENT, "MICRORT_ALIGNMENT");
    REFUSED(micrort_model_bytes(file + 64, 64, &model_bytes, &error), MICRORT_BAD_FILE, "not a .mrt");
    REFUSED(micrort_model_bytes(file, file_bytes - 1, &model_bytes, &error), MICRORT_BAD_FILE, "truncated");
    assert(micrort_model_bytes(file, file_bytes, NULL, NULL) == MICRORT_BAD_ARGUMENT);
    assert(!micrort_model_bytes(file, sizeof file, &model_bytes, NULL));
    model_memory = (char *)malloc(model_bytes + 1) + 1;

    REFUSED(micrort_open(file, file_bytes, NULL, model_memory, model_bytes - 1, &model, &error), MICRORT_BAD_ARGUMENT, "are needed");
    REFUSED(micrort_open(file, file_bytes, NULL, NULL, model_bytes, &model, &error), MICRORT_BAD_ARGUMENT, "has 0 bytes");
    REFUSED(micrort_open(file, file_bytes, NULL, file + 64, model_bytes, &model, &error), MICRORT_BAD_ARGUMENT, "overlaps");
    REFUSED(open_with(&(micrort_open_options){.size = 0}), MICRORT_BAD_ARGUMENT, "size field");
    micrort_open_options options = {.size = sizeof options, .isa = "mmx"};
    REFUSED(open_with(&options), MICRORT_UNSUPPORTED, "\"mmx\"");
    options = (micrort_open_options){.size = sizeof options, .flags = 2};
    REFUSED(open_with(&options), MICRORT_UNSUPPORTED, "flag");
    options = (micrort_open_options){.size = sizeof options, .max_tensor_bytes = sizeof sums};
    REFUSED(open_with(&options), MICRORT_TOO_LARGE, "over the limit of 65536");
    assert(!model);

    options.size = offsetof(micrort_open_options, max_tensor_bytes); /* from a program older than that field */
    assert(!open_with(&options));
    struct { micrort_open_options known; size_t later; } newer = {{.size = sizeof newer}, 1};
    REFUSED(open_with(&newer.known), MICRORT_UNSUPPORTED, "field");
    newer.later = 0;
    assert(!open_with(&newer.known));

    file[offset_of_weights()] ^= 1;
    REFUSED(open_with(NULL), MICRORT_BAD_FILE, "WGHT");
    options = (micrort_open_options){.size = sizeof options, .flags = MICRORT_SKIP_WEIGHT_CHECKSUM};
    assert(!open_with(&options));
    options.isa = micrort_isa(model);
    assert(!open_with(&options) && !strcmp(micrort_isa(model), options.isa));
    file[offset_of_weights()] ^= 1;
    assert(!open_with(NULL));
}

static void describing(void) {
    micrort_tensor_info info = {.size = sizeof info};
    assert(micrort_input_count(model) == 2 && micrort_output_count(model) == 2);
    assert(!micrort_input_info(model, 0, &info) && info.scale == 0.5 && info.zero_point == -3);
    assert(!micrort_input_info(model, 1, &info) && !strcmp(info.name, "where") && info.type == MICRORT_INT64);
    assert(info.rank == 1 && info.shape[0] == 2 && info.bytes == 16 && info.scale == 0);
    assert(!micrort_output_info(model, 0, &info) && !strcmp(info.name, "sums") && info.type == MICRORT_FLOAT32);
    assert(info.rank == 4 && !memcmp(info.shape, (int64_t[]){1, 16, 32, 32}, 32) && info.bytes == sizeof sums);
    assert(micrort_input_info(model, 2, &info) && micrort_output_info(model, 2, &info));
    assert(micrort_input_info(model, 0, NULL) && micrort_input_info(model, 0, &(micrort_tensor_info){.size = 0}));
    micrort_tensor_info older = {.size = offsetof(micrort_tensor_info, bytes), .bytes = 7};
    assert(!micrort_input_info(model, 0, &older) && older.rank == 4 && older.bytes == 7 && older.scale == 0);
    struct { micrort_tensor_info known; size_t later; } newer = {{.size = sizeof newer}, 7};
    assert(!micrort_input_info(model, 0, &newer.known) && newer.known.scale == 0.5);
    assert(newer.known.size == sizeof newer && newer.later == 7);
    assert(micrort_find_input(model, "where") == 1 && micrort_find_output(model, "picked") == 1);
    assert(micrort_find_input(model, "sums") == -1 && micrort_find_output(model, NULL) == -1);
    assert(!strcmp(micrort_metadata_key(model, 0), "labels") && !micrort_metadata_key(model, 1));
    assert(!strcmp(micrort_metadata(model, "labels"), "cat,dog") && !micrort_metadata(model, "label"));
    assert(!micrort_isa(NULL) && !micrort_input_count(NULL) && !micrort_metadata(NULL, "") && !micrort_context_bytes(NULL, 1));
}

static void making_contexts(void) {
    micrort_context *context;
    size_t bytes = micrort_context_bytes(model, 1);
    char *memory = malloc(bytes);
    assert(bytes == micrort_context_bytes(model, 0) && bytes < micrort_context_bytes(model, 2));
    assert(!micrort_context_bytes(model, MICRORT_MAX_THREADS + 1));
    REFUSED(micrort_make_context(model, NULL, memory, bytes - 1, &context, &error), MICRORT_BAD_ARGUMENT, "are needed");
    REFUSED(micrort_make_context(NULL, NULL, memory, bytes, &context, &error), MICRORT_BAD_ARGUMENT, "model is NULL");
    REFUSED(micrort_make_context(model, NULL, file, sizeof file, &context, &error), MICRORT_BAD_ARGUMENT, "overlaps");
    micrort_context_options crowd = {.size = sizeof crowd, .threads = 1000};
    REFUSED(micrort_make_context(model, &crowd, memory, bytes, &context, &error), MICRORT_BAD_ARGUMENT, "MAX_THREADS");
    assert(!context);
}

static micrort_status run_into(micrort_context *context, void *second, size_t bytes) {
    return micrort_run(context, inputs, 2, (micrort_output[]){outputs[0], {second, bytes}}, 2, &error);
}

static void running(void) {
    micrort_context *context = new_context(1, NULL, NULL);
    REFUSED(micrort_run(NULL, inputs, 2, outputs, 2, &error), MICRORT_BAD_ARGUMENT, "NULL");
    REFUSED(micrort_run(context, NULL, 2, outputs, 2, &error), MICRORT_BAD_ARGUMENT, "NULL");
    REFUSED(micrort_run(context, inputs, 1, outputs, 2, &error), MICRORT_BAD_ARGUMENT, "2 inputs and 2 outputs");
    REFUSED(run_into(context, picked, 4), MICRORT_BAD_ARGUMENT, "\"picked\" has 4 bytes, but the tensor has 8192");
    REFUSED(run_into(context, NULL, sizeof picked), MICRORT_BAD_ARGUMENT, "NULL");
    REFUSED(run_into(context, (char *)picked + 1, sizeof picked), MICRORT_BAD_ARGUMENT, "misaligned");
    void *taken[] = {image + IMAGE - 1, sums, context, model, file};
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++)
        REFUSED(run_into(context, taken[i], sizeof picked), MICRORT_BAD_ARGUMENT, "overlaps");
    where[0] = 16;
    REFUSED(run_into(context, picked, sizeof picked), MICRORT_BAD_INPUT, "out of range");
    where[0] = 3;
    assert(!micrort_run(context, inputs, 2, outputs, 2, NULL));
    assert(sums[0] != 0 && !memcmp(picked, sums + 3 * PLANE, 4 * PLANE) && !memcmp(picked + PLANE, sums + 15 * PLANE, 4 * PLANE));
}

static void *run_again(void *context) {
    float *own = calloc(1, sizeof sums + sizeof picked);
    for (int i = 0; i < 5; i++) {
        assert(!micrort_run(context, inputs, 2, (micrort_output[]){{own, sizeof sums}, {own + IMAGE, sizeof picked}}, 2, NULL));
        assert(!memcmp(own, sums, sizeof sums) && !memcmp(own + IMAGE, picked, sizeof picked));
    }
    return NULL;
}

static void backwards(void *calls, micrort_worker worker, void *run, size_t count) {
    for (; count--; ++*(int *)calls) worker(run, count);
}

static void negligent(void *context, micrort_worker worker, void *run, size_t count) {
    (void)worker, (void)run, (void)count;
    REFUSED(run_into(*(micrort_context **)context, picked, sizeof picked), MICRORT_BAD_ARGUMENT, "running already");
}

static void threading(void) {
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) assert(!pthread_create(&threads[i], NULL, run_again, new_context(1 + i % 2, NULL, NULL)));
    for (size_t i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    int calls = 0;
    run_again(new_context(2, backwards, &calls));
    assert(calls == 10);
    micrort_context *context = new_context(2, negligent, &context);
    REFUSED(run_into(context, picked, sizeof picked), MICRORT_BAD_ARGUMENT, "without calling");
}

int main(int argc, char **argv) {
    assert(argc == 2);
    file_bytes = fread(file, 1, sizeof file, fopen(argv[1], "rb"));
    for (int i = 0; i < IMAGE; i++) image[i] = i % 7 - 2.5f;
    opening();
    describing();
    making_contexts();
    running();
    threading();
    puts(micrort_version());
    return 0;
}
