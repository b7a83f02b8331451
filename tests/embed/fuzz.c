/* A libFuzzer harness for the reader, the validator and the engine. tools/fuzz_mrt.py builds and runs it.
 * Checksums are mended first, so that mutations reach the validator. Whatever passes is run. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include <micrort.h>

enum { MAX_BYTES = 16 << 20, MAX_PORTS = 64, MAX_RANK = 64, FIRST_BYTES = 1 << 14, MICROSECONDS_FOR_LOOPS = 50000 };

typedef struct { uint32_t tag, flags; uint64_t offset, size, checksum; } Entry;
typedef struct { char magic[8]; uint32_t version, count; uint64_t file_bytes, checksum; Entry entries[]; } Header;

static const uint64_t P1 = 0x9E3779B185EBCA87, P2 = 0xC2B2AE3D27D4EB4F, P3 = 0x165667B19E3779F9,
                      P4 = 0x85EBCA77C2B2AE63, P5 = 0x27D4EB2F165667C5;

#define ROTATED(x, by) ((x) << (by) | (x) >> (64 - (by)))
#define PADDED(size) (((size) + 63) / 64 * 64)

static uint64_t xxh64(const void *data, size_t size) {
    uint64_t lanes[4] = {P1 + P2, P2, 0, -P1}, total = P5;
    for (size_t i = 0; i < size / 8; i++) lanes[i % 4] = ROTATED(lanes[i % 4] + ((const uint64_t *)data)[i] * P2, 31) * P1;
    if (size) {
        total = ROTATED(lanes[0], 1) + ROTATED(lanes[1], 7) + ROTATED(lanes[2], 12) + ROTATED(lanes[3], 18);
        for (int i = 0; i < 4; i++) total = (total ^ ROTATED(lanes[i] * P2, 31) * P1) * P1 + P4;
    }
    total += size;
    total = (total ^ total >> 33) * P2;
    total = (total ^ total >> 29) * P3;
    return total ^ total >> 32;
}

static void mend(Header *header, size_t size) {
    if (size < sizeof *header || PADDED(sizeof *header + (uint64_t)header->count * sizeof(Entry)) > size) return;
    for (Entry *entry = header->entries; entry < header->entries + header->count; entry++)
        if (entry->offset % 64 == 0 && entry->offset <= size && entry->size <= (size - entry->offset) / 64 * 64)
            entry->checksum = xxh64((char *)header + entry->offset, PADDED(entry->size));
    header->checksum = xxh64(header->entries, PADDED(sizeof *header + header->count * sizeof(Entry)) - sizeof *header);
}

/* The last worker alone takes every task, as divided for them all. */
static void last_only(void *user, micrort_worker worker, void *run, size_t count) {
    (void)user;
    worker(run, count - 1);
}

static micrort_context *volatile looping;

static void stop_looping(int number) {
    (void)number;
    micrort_stop(looping);
}

/* Runs a model with blocks from a small context, which grows as it asks. A timer ends a loop that would not. */
static void run_blocks(const micrort_model *model, const micrort_context_options *options, const micrort_input *inputs) {
    static const micrort_output none[MAX_PORTS];
    static const struct itimerval often = {{0, MICROSECONDS_FOR_LOOPS}, {0, MICROSECONDS_FOR_LOOPS}}, never;
    size_t output_count = micrort_output_count(model), bytes;
    micrort_context *context;
    void *memory = malloc(FIRST_BYTES);
    micrort_status status = micrort_make_context(model, options, memory, FIRST_BYTES, &context, NULL);
    if (status) return free(memory);
    signal(SIGVTALRM, stop_looping);
    setitimer(ITIMER_VIRTUAL, &often, NULL);
    status = micrort_run(looping = context, inputs, micrort_input_count(model), none, output_count, NULL);
    while (status == MICRORT_NEEDS_MEMORY && (bytes = micrort_bytes_to_resume(context)) <= MAX_BYTES) {
        void *larger = malloc(bytes += bytes / 2);
        if (micrort_move_context(context, larger, bytes, &context, NULL)) abort();
        looping = context;
        free(memory);
        memory = larger;
        status = micrort_resume(context, none, output_count, NULL);
    }
    setitimer(ITIMER_VIRTUAL, &never, NULL);
    micrort_tensor_info info = {.size = sizeof info};
    const void *data;
    for (size_t i = 0; !micrort_result(context, i, &info, &data); i++) {
        static char copy[2 * MAX_BYTES];
        memcpy(copy, data, info.bytes);
        memcpy(copy, info.shape, info.rank * sizeof *info.shape);
    }
    looping = NULL;
    free(memory);
}

static void run_plan(const micrort_model *model, const micrort_context_options *options, const micrort_input *inputs) {
    size_t bytes = micrort_context_bytes(model, options->threads), output_count = 0;
    micrort_output outputs[MAX_PORTS];
    micrort_tensor_info info = {.size = sizeof info};
    for (; !micrort_output_info(model, output_count, &info); output_count++)
        outputs[output_count] = (micrort_output){malloc(info.bytes), info.bytes};
    micrort_context *context;
    void *memory = malloc(bytes);
    if (micrort_make_context(model, options, memory, bytes, &context, NULL)) abort();
    micrort_status status = micrort_run(context, inputs, micrort_input_count(model), outputs, output_count, NULL);
    if (status != MICRORT_OK && status != MICRORT_BAD_INPUT) abort();
    free(memory);
    while (output_count) free(outputs[--output_count].data);
}

/* Inputs are zeros, or else small numbers, which take loops and branches other ways. */
static void *make_input(micrort_tensor_info info, uint64_t bits) {
    unsigned char *data = calloc(info.bytes, 1);
    for (size_t i = 0; bits % 2 && i < info.bytes; i += (size_t)1 << info.type % 16, bits = ROTATED(bits, 2) | 1)
        if (info.type == MICRORT_FLOAT32) *(float *)(data + i) = (float)(bits >> 61) - 2;
        else data[i] = bits >> (info.type == MICRORT_BOOL ? 63 : 61);
    return data;
}

static void run(const micrort_model *model, uint64_t bits) {
    micrort_context_options options = {sizeof options, 1 + bits % 3, last_only, NULL};
    size_t total = micrort_context_bytes(model, options.threads), count = 0;
    if (!total || micrort_input_count(model) + micrort_output_count(model) > MAX_PORTS) return;
    if (micrort_has_blocks(model)) total = 0;
    micrort_input inputs[MAX_PORTS];
    micrort_tensor_info info = {.size = sizeof info};
    for (; !micrort_input_info(model, count, &info) && (total += info.bytes) <= MAX_BYTES; count++)
        inputs[count] = (micrort_input){make_input(info, bits), info.bytes};
    if (total <= MAX_BYTES) (micrort_has_blocks(model) ? run_blocks : run_plan)(model, &options, inputs);
    while (count) free((void *)inputs[--count].data);
}

/* Free sizes are drawn from the checksum, and are mostly small and alike, so that they often fit a template. */
static void specialise_and_run(const micrort_model *model, uint64_t bits) {
    static const int64_t choices[] = {1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 17, 40, 0, -1, INT32_MAX, INT64_MAX};
    static int64_t sizes[MAX_PORTS][MAX_RANK];
    micrort_shape shapes[MAX_PORTS];
    micrort_tensor_info info = {.size = sizeof info};
    size_t count = 0, bytes, context_bytes;
    for (; count < MAX_PORTS && !micrort_input_info(model, count, &info); count++) {
        for (size_t axis = 0; axis < info.rank; axis++)
            sizes[count][axis] = info.shape[axis] == MICRORT_FREE ? choices[bits >> axis % 8 * 4 & 15] : info.shape[axis];
        shapes[count] = (micrort_shape){sizes[count], info.rank};
        if (bits >> 60 == 0) bits = ROTATED(bits, 7);
    }
    if (micrort_specialised_bytes(model, shapes, count, &bytes, NULL) || bytes > MAX_BYTES) return;
    micrort_model *sized;
    void *memory = malloc(bytes);
    micrort_context_bytes_up_to(model, shapes, count, 2, memory, bytes, &context_bytes, NULL);
    if (!micrort_specialise(model, shapes, count, memory, bytes, &sized, NULL)) run(sized, bits);
    free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    void *file, *memory = NULL;
    if (posix_memalign(&file, MICRORT_ALIGNMENT, size)) return 0;
    mend(memcpy(file, data, size), size);

    size_t bytes;
    micrort_model *model;
    micrort_error error = {.size = sizeof error};
    micrort_open_options options = {sizeof options, 0, getenv("MICRORT_ISA"), MAX_BYTES};
    if (!micrort_model_bytes(file, size, &bytes, &error) &&
        !micrort_open(file, size, &options, memory = malloc(bytes), bytes, &model, &error)) {
        for (size_t i = 0; micrort_metadata_key(model, i); i++)
            if (!micrort_metadata(model, micrort_metadata_key(model, i))) abort();
        run(model, ((Header *)file)->checksum);
        if (micrort_has_free_sizes(model)) specialise_and_run(model, ((Header *)file)->checksum);
    } else if (!error.message[0]) {
        abort();
    }
    free(memory);
    free(file);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Records are words at fixed places, so most mutations nudge a few words of the plan, the templates or the flow,
 * and leave the size alone. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    static const uint32_t edges[] = {0, 1, 2, 3, 4, 16, 17, 0x10000, 0x40000000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
    const Header *header = (const Header *)data;
    Entry plan = {0};
    for (size_t i = 0; sizeof *header + (i + 1) * sizeof plan <= size && i < header->count; i++)
        if (!memcmp(&header->entries[i].tag, "PLAN", 4) || !memcmp(&header->entries[i].tag, "TMPL", 4) ||
            (!memcmp(&header->entries[i].tag, "FLOW", 4) && seed % 3 == 0))
            plan = header->entries[i];
    if (seed % 8 == 0 || plan.offset % 4 || plan.offset > size || plan.size < 4 || plan.size > size - plan.offset)
        return LLVMFuzzerMutate(data, size, most);

    uint32_t *words = (uint32_t *)(data + plan.offset);
    size_t count = plan.size / 4, at = rand_r(&seed) % count;
    for (int skips = rand_r(&seed) % 16; skips && !words[at]; skips--) at = rand_r(&seed) % count;
    uint32_t old = words[at], edge = edges[rand_r(&seed) % (sizeof edges / sizeof *edges)];
    uint32_t choices[] = {old + 1, old - 1, old * 2, old / 2, -old, edge, words[rand_r(&seed) % count]};
    uint32_t new = words[at] = choices[rand_r(&seed) % (sizeof choices / sizeof *choices)];
    /* A size must often change in several operands at once to stay valid. */
    for (size_t i = at, stop = at + rand_r(&seed) % 2 * 150; i < stop && i < count; i += 24)
        if (words[i] == old) words[i] = new;
    return size;
}
