/* Runs a model with free sizes on inputs of several shapes, in memory that is set aside once for the largest:
 *
 *     any-size MODEL.mrt LARGEST SHAPE...        such as:  any-size digits.mrt 8,1,28,28 1,1,28,28 5,1,28,28
 *
 * The model has one input, which gets zeros. For each shape it prints those of the outputs. Where those depend on the
 * data, as a detector's do, the context grows whenever a run asks for more. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <micrort.h>

enum { MAX_RANK = 8, MAX_OUTPUTS = 64 };

typedef struct { void *data; size_t bytes; } Memory;

static micrort_error error = {.size = sizeof error};

static void check(int ok, const char *message) {
    if (!ok) fprintf(stderr, "any-size: %s\n", message), exit(1);
}

static Memory allocate(size_t bytes) {
    void *memory = NULL;
    check(!posix_memalign(&memory, MICRORT_ALIGNMENT, bytes + 1), "out of memory");
    return (Memory){memset(memory, 0, bytes), bytes};
}

static Memory read_file(const char *path) {
    struct stat status;
    FILE *stream = fopen(path, "rb");
    if (!stream || fstat(fileno(stream), &status)) check(0, strerror(errno));
    Memory file = allocate((size_t)status.st_size);
    file.bytes = fread(file.data, 1, file.bytes, stream);
    if (ferror(stream)) check(0, strerror(errno));
    fclose(stream);
    return file;
}

static micrort_shape parse_shape(char *text, int64_t sizes[MAX_RANK]) {
    size_t rank = 0;
    do {
        check(rank < MAX_RANK && *text >= '0' && *text <= '9', "a shape is a few sizes with commas between");
        sizes[rank++] = strtoll(text, &text, 10);
    } while (*text++ == ',');
    return (micrort_shape){sizes, rank};
}

static void print_shape(size_t number, micrort_tensor_info info) {
    for (size_t axis = 0; axis < info.rank; axis++) printf("%s%" PRId64, axis ? "," : number ? " " : "", info.shape[axis]);
}

static void run_plan(const micrort_model *sized, micrort_context *context, micrort_input input) {
    micrort_tensor_info info = {.size = sizeof info};
    micrort_output outputs[MAX_OUTPUTS];
    size_t count = 0;
    for (; !micrort_output_info(sized, count, &info); count++) {
        outputs[count] = (micrort_output){allocate(info.bytes).data, info.bytes};
        print_shape(count, info);
    }
    check(!micrort_run(context, &input, 1, outputs, count, &error), error.message);
    while (count) free(outputs[--count].data);
}

/* The outputs get no buffers, and are read where they lie in the context. */
static void run_blocks(const micrort_model *sized, micrort_context *context, micrort_input input, Memory *for_context) {
    const micrort_output outputs[MAX_OUTPUTS] = {{0}};
    size_t count = micrort_output_count(sized);
    micrort_status status = micrort_run(context, &input, 1, outputs, count, &error);
    while (status == MICRORT_NEEDS_MEMORY) {
        Memory larger = allocate(micrort_bytes_to_resume(context) / 2 * 3);
        check(!micrort_move_context(context, larger.data, larger.bytes, &context, &error), error.message);
        free(for_context->data);
        *for_context = larger;
        status = micrort_resume(context, outputs, count, &error);
    }
    check(!status, error.message);
    micrort_tensor_info info = {.size = sizeof info};
    const void *elements;
    for (size_t i = 0; !micrort_result(context, i, &info, &elements); i++) print_shape(i, info);
}

/* Everything that differs from one shape to the next is made anew in the same two stretches of memory. */
static void run(const micrort_model *model, micrort_shape shape, Memory for_plan, Memory *for_context) {
    micrort_model *sized;
    micrort_context *context;
    check(!micrort_specialise(model, &shape, 1, for_plan.data, for_plan.bytes, &sized, &error), error.message);
    check(!micrort_make_context(sized, NULL, for_context->data, for_context->bytes, &context, &error), error.message);

    micrort_tensor_info info = {.size = sizeof info};
    micrort_input_info(sized, 0, &info);
    micrort_input input = {allocate(info.bytes).data, info.bytes};
    if (micrort_has_blocks(sized)) run_blocks(sized, context, input, for_context);
    else run_plan(sized, context, input);
    printf("\n");
    free((void *)input.data);
}

int main(int argc, char **argv) {
    check(argc >= 4 && argv[1][0] != '-', "usage: any-size MODEL.mrt LARGEST SHAPE...");
    Memory file = read_file(argv[1]);
    micrort_model *model;
    size_t bytes;
    check(!micrort_model_bytes(file.data, file.bytes, &bytes, &error), error.message);
    check(!micrort_open(file.data, file.bytes, NULL, allocate(bytes).data, bytes, &model, &error), error.message);
    check(micrort_output_count(model) <= MAX_OUTPUTS, "the model has too many outputs");

    int64_t sizes[MAX_RANK];
    micrort_shape largest = parse_shape(argv[2], sizes);
    check(!micrort_specialised_bytes(model, &largest, 1, &bytes, &error), error.message);
    Memory for_plan = allocate(bytes);
    check(!micrort_context_bytes_up_to(model, &largest, 1, 1, for_plan.data, for_plan.bytes, &bytes, &error), error.message);
    Memory for_context = allocate(bytes);

    for (int i = 3; i < argc; i++) run(model, parse_shape(argv[i], sizes), for_plan, &for_context);
    return 0;
}
