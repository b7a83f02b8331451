/* Times a compiled model on this machine:  micrort-bench MODEL.mrt [THREADS [SECONDS [KERNEL_SET]]] */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include <micrort.h>

enum { FEWEST_RUNS = 3, MAX_RUNS = 1 << 20 };

static void check(int ok, const char *message) {
    if (!ok) fprintf(stderr, "micrort-bench: %s\n", message), exit(1);
}

static void *allocate(size_t bytes) {
    void *memory = NULL;
    check(!posix_memalign(&memory, MICRORT_ALIGNMENT, bytes + 1), "out of memory");
    return memory;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Floats and bytes are random. Wider integers may be indices, for which only zero is safe. */
static void *sample_of(const micrort_tensor_info *info) {
    void *data = memset(allocate(info->bytes), 0, info->bytes);
    if (info->type == MICRORT_FLOAT32)
        for (size_t i = 0; i < info->bytes / sizeof(float); i++) ((float *)data)[i] = rand() / (float)RAND_MAX;
    if (info->type == MICRORT_INT8 || info->type == MICRORT_UINT8)
        for (size_t i = 0; i < info->bytes; i++) ((unsigned char *)data)[i] = (unsigned char)rand();
    return data;
}

static double positive(const char *text) {
    char *end;
    double number = strtod(text, &end);
    check(!*end && number > 0 && number < 1e6, "THREADS and SECONDS must be positive numbers");
    return number;
}

int main(int argc, char **argv) {
    check(argc >= 2 && argc <= 5 && argv[1][0] != '-', "usage: micrort-bench MODEL.mrt [THREADS [SECONDS [KERNEL_SET]]]");
    micrort_context_options team = {.size = sizeof team, .threads = argc > 2 ? (size_t)positive(argv[2]) : 1};
    double duration = 1e3 * (argc > 3 ? positive(argv[3]) : 2);
    micrort_open_options options = {.size = sizeof options, .isa = argc > 4 ? argv[4] : NULL};

    /* The file is read, since a mapping of it would end the program if someone copied another over it. */
    struct stat status;
    FILE *stream = fopen(argv[1], "rb");
    if (!stream || fstat(fileno(stream), &status)) check(0, strerror(errno));
    void *file = allocate((size_t)status.st_size);
    size_t file_bytes = fread(file, 1, (size_t)status.st_size, stream), bytes;
    if (ferror(stream)) check(0, strerror(errno));
    fclose(stream);

    micrort_error error = {.size = sizeof error};
    micrort_model *model;
    micrort_context *context;
    double start = milliseconds();
    check(!micrort_model_bytes(file, file_bytes, &bytes, &error), error.message);
    check(!micrort_open(file, file_bytes, &options, allocate(bytes), bytes, &model, &error), error.message);
    size_t context_bytes = micrort_context_bytes(model, team.threads);
    check(!micrort_make_context(model, &team, allocate(context_bytes), context_bytes, &context, &error), error.message);
    double opening = milliseconds() - start;

    size_t input_count = micrort_input_count(model), output_count = micrort_output_count(model), runs = 0;
    micrort_input *inputs = allocate(input_count * sizeof *inputs);
    micrort_output *outputs = allocate(output_count * sizeof *outputs);
    micrort_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; !micrort_input_info(model, i, &info); i++) inputs[i] = (micrort_input){sample_of(&info), info.bytes};
    for (size_t i = 0; !micrort_output_info(model, i, &info); i++) outputs[i] = (micrort_output){allocate(info.bytes), info.bytes};

    double *times = allocate(MAX_RUNS * sizeof *times);
    for (double stop = milliseconds() + duration; runs < FEWEST_RUNS || (runs < MAX_RUNS && start < stop); runs++) {
        start = milliseconds();
        check(!micrort_run(context, inputs, input_count, outputs, output_count, &error), error.message);
        times[runs] = milliseconds() - start;
    }
    double first = times[0];
    qsort(times, runs, sizeof *times, ascending);

    printf("%s: micrort %s, %s, threads: %zu\n", argv[1], micrort_version(), micrort_isa(model), team.threads);
    printf("memory     file %zu, model %zu, context %zu bytes\n", file_bytes, bytes, context_bytes);
    printf("open       %.3f ms\nfirst run  %.3f ms\n", opening, first);
    printf("%-10s %.3f ms (fastest %.3f, 90th percentile %.3f, of %zu runs)\n", "median", times[runs / 2], times[0],
           times[runs * 9 / 10], runs);
    return 0;
}
