/* any_file FILE.mrt...: runs each on inputs from standard input, with nothing but standard C, and writes the outputs. */
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include <micrort.h>

enum { MAX_PORTS = 128 };

static _Alignas(MICRORT_ALIGNMENT) char file[1 << 21];

/* Workers may follow one another. */
static void dispatch(void *user, micrort_worker worker, void *run, size_t count) {
    (void)user;
    while (count--) worker(run, count);
}

static void run(const char *path) {
    micrort_context_options options = {.size = sizeof options, .threads = 2, .dispatch = dispatch};
    micrort_tensor_info info = {.size = sizeof info};
    micrort_input inputs[MAX_PORTS];
    micrort_output outputs[MAX_PORTS];
    micrort_model *model;
    micrort_context *context;
    size_t file_bytes = fread(file, 1, sizeof file, fopen(path, "rb")), bytes, input_count = 0, output_count = 0;
    assert(!micrort_model_bytes(file, file_bytes, &bytes, NULL));
    assert(!micrort_open(file, file_bytes, NULL, malloc(bytes), bytes, &model, NULL));
    bytes = micrort_context_bytes(model, options.threads);
    assert(!micrort_make_context(model, &options, malloc(bytes), bytes, &context, NULL));
    while (!micrort_input_info(model, input_count, &info)) {
        void *data = malloc(info.bytes + 1);
        inputs[input_count++] = (micrort_input){data, fread(data, 1, info.bytes, stdin)};
    }
    while (!micrort_output_info(model, output_count, &info))
        outputs[output_count++] = (micrort_output){malloc(info.bytes + 1), info.bytes};
    assert(!micrort_run(context, inputs, input_count, outputs, output_count, NULL));
    for (size_t i = 0; i < output_count; i++) fwrite(outputs[i].data, 1, outputs[i].bytes, stdout);
    fprintf(stderr, "%s\n", micrort_isa(model));
}

int main(int argc, char **argv) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    for (int i = 1; i < argc; i++) run(argv[i]);
    return 0;
}
