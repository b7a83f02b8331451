/* runner FILE.mrt KERNEL_SET|best THREADS openmp|lent|sealed|stack [MORE.mrt...] < inputs > outputs
 *
 * The tensors are raw, one after another. It uses no stdio and no heap, so any allocation would be the library's.
 * Every block ends at a page that cannot be touched. A sealed run is killed by any system call but read, write and exit.
 * With "stack", it fails if it takes more than the header allows. More files run in turn, which saves an emulator time.
 * For a model with free sizes, the variables SIZES and LARGEST list the sizes of all the inputs' axes.
 * For one with blocks, CONTEXT gives the bytes to start with. It then grows by no more than it asks for.
 * SEED seeds the context, and RUNS makes that many runs, of which each writes its outputs. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <micrort.h>

enum { CANNOT_SEAL = 77, TOO_DEEP = 78, STACK = 1 << 20 };

static micrort_error error = {.size = sizeof error};

static void check(micrort_status status) {
    if (status) _exit(write(2, error.message, strlen(error.message)) < 0 ? 99 : status);
}

static void *guarded(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), whole = (bytes + page - 1) / page * page;
    char *block = mmap(NULL, whole + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED || mprotect(block + whole, page, PROT_NONE)) abort();
    return memset(block + whole - bytes, 0xFF, bytes);
}

struct call { micrort_worker worker; void *run; size_t index; pthread_t thread; };

static void *make_call(void *address) {
    struct call *call = address;
    call->worker(call->run, call->index);
    return NULL;
}

static void lend(void *user, micrort_worker worker, void *run, size_t count) {
    struct call *calls = user;
    for (size_t i = 1; i < count; i++) {
        calls[i] = (struct call){.worker = worker, .run = run, .index = i};
        if (pthread_create(&calls[i].thread, NULL, make_call, &calls[i])) abort();
    }
    worker(run, 0);
    for (size_t i = 1; i < count; i++) pthread_join(calls[i].thread, NULL);
}

static micrort_shape *shapes_from(char *text, const micrort_model *model) {
    micrort_shape *shapes = guarded(micrort_input_count(model) * sizeof *shapes);
    micrort_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; !micrort_input_info(model, i, &info); i++) {
        int64_t *sizes = guarded(info.rank * sizeof *sizes);
        for (size_t axis = 0; axis < info.rank; axis++) sizes[axis] = strtoll(text, &text, 10);
        shapes[i] = (micrort_shape){sizes, info.rank};
    }
    return shapes;
}

/* Returns the bytes for its context. */
static size_t specialise(micrort_model **model, size_t threads) {
    size_t count = micrort_input_count(*model), bytes, context_bytes;
    micrort_shape *shapes = shapes_from(getenv("SIZES"), *model), *largest = shapes_from(getenv("LARGEST"), *model);
    check(micrort_specialised_bytes(*model, largest, count, &bytes, &error));
    void *memory = guarded(bytes);
    check(micrort_context_bytes_up_to(*model, largest, count, threads, memory, bytes, &context_bytes, &error));
    check(micrort_specialise(*model, shapes, count, memory, bytes, model, &error));
    return context_bytes;
}

/* Runs a model with blocks, and points the outputs at its results. Each context that it leaves is spoilt. */
static void run_blocks(micrort_context **context, void *memory, size_t bytes, const micrort_input *inputs,
                       size_t input_count, micrort_output *outputs, size_t output_count) {
    memset(outputs, 0, output_count * sizeof *outputs);
    micrort_status status = micrort_run(*context, inputs, input_count, outputs, output_count, &error);
    while (status == MICRORT_NEEDS_MEMORY) {
        size_t needed = micrort_bytes_to_resume(*context);
        void *larger = guarded(needed);
        check(micrort_move_context(*context, larger, needed, context, &error));
        memset(memory, 0xFF, bytes);
        memory = larger, bytes = needed;
        status = micrort_resume(*context, outputs, output_count, &error);
    }
    check(status);
    micrort_tensor_info info = {.size = sizeof info};
    const void *data;
    for (size_t i = 0; !micrort_result(*context, i, &info, &data); i++) outputs[i] = (micrort_output){(void *)data, info.bytes};
}

static int infer(char **argv) {
    static struct call calls[MICRORT_MAX_THREADS];
    struct stat status;
    int descriptor = open(argv[1], O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status)) abort();
    size_t file_bytes = (size_t)status.st_size, bytes;
    const void *file = mmap(NULL, file_bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);

    micrort_model *model;
    micrort_context *context;
    micrort_open_options options = {.size = sizeof options, .isa = strcmp(argv[2], "best") ? argv[2] : NULL};
    micrort_context_options team = {sizeof team, (size_t)atoi(argv[3]), strcmp(argv[4], "lent") ? NULL : lend, calls};
    check(micrort_model_bytes(file, file_bytes, &bytes, &error));
    check(micrort_open(file, file_bytes, &options, guarded(bytes), bytes, &model, &error));
    bytes = getenv("SIZES") ? specialise(&model, team.threads) : micrort_context_bytes(model, team.threads);
    if (getenv("CONTEXT")) bytes = (size_t)atoi(getenv("CONTEXT"));
    void *memory = guarded(bytes);
    check(micrort_make_context(model, &team, memory, bytes, &context, &error));

    size_t input_count = micrort_input_count(model), output_count = micrort_output_count(model);
    micrort_input *inputs = guarded(input_count * sizeof *inputs);
    micrort_output *outputs = guarded(output_count * sizeof *outputs);
    micrort_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; !micrort_input_info(model, i, &info); i++) {
        char *data = guarded(info.bytes);
        for (ssize_t done = 0, got; (size_t)done < info.bytes; done += got)
            if ((got = read(0, data + done, info.bytes - done)) <= 0) abort();
        inputs[i] = (micrort_input){data, info.bytes};
    }
    for (size_t i = 0; !micrort_output_info(model, i, &info); i++)
        outputs[i] = (micrort_output){micrort_has_blocks(model) ? NULL : guarded(info.bytes), info.bytes};

    if (!strcmp(argv[4], "sealed") && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) return CANNOT_SEAL;
    if (getenv("SEED")) check(micrort_seed(context, strtoull(getenv("SEED"), NULL, 10), &error));
    for (int runs = getenv("RUNS") ? atoi(getenv("RUNS")) : 1; runs > 0; runs--) {
        if (micrort_has_blocks(model)) run_blocks(&context, memory, bytes, inputs, input_count, outputs, output_count);
        else check(micrort_run(context, inputs, input_count, outputs, output_count, &error));
        for (size_t i = 0; i < output_count; i++)
            if (write(1, outputs[i].data, outputs[i].bytes) != (ssize_t)outputs[i].bytes) abort();
    }
    if (!strcmp(argv[4], "sealed")) syscall(SYS_exit, 0);
    return 0;
}

static void *infer_from_top(void *argv) {
    return infer(argv) ? NULL : __builtin_frame_address(0);
}

int main(int argc, char **argv) {
    if (argc < 5) abort();
    for (int i = 5; i < argc; argv[1] = argv[i++]) infer(argv);
    if (strcmp(argv[4], "stack")) return infer(argv);
    pthread_attr_t attributes;
    pthread_t thread;
    unsigned char *deepest = guarded(STACK);
    void *top;
    if (pthread_attr_init(&attributes) || pthread_attr_setstack(&attributes, deepest, STACK) ||
        pthread_create(&thread, &attributes, infer_from_top, argv) || pthread_join(thread, &top) || !top)
        abort();
    while (*deepest == 0xFF) deepest++;
    return (unsigned char *)top - deepest > MICRORT_STACK_BYTES ? TOO_DEEP : 0;
}
