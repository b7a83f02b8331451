/* strides FILE.mrt: holds micrort_run_strided to what micrort.h says. test_frames.py makes the model, which gives back
 * its two inputs of 2 by 4 bytes. The first is a grey frame. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <micrort.h>

#define REFUSED(call, words) (assert((call) == MICRORT_BAD_ARGUMENT), assert(strstr(error.message, words)))

static _Alignas(MICRORT_ALIGNMENT) char file[1 << 16];
static micrort_context *context;
static micrort_error error = {.size = sizeof error};
static unsigned char frame[20] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, picture[8], other[8];

static micrort_status run(size_t bytes, size_t stride, size_t other_stride, void *result) {
    micrort_input inputs[] = {{frame, bytes}, {frame, other_stride ? 2 * other_stride : 8}};
    micrort_output outputs[] = {{result, 8}, {other, 8}};
    return micrort_run_strided(context, inputs, (size_t[]){stride, other_stride}, 2, outputs, 2, &error);
}

int main(int argc, char **argv) {
    size_t file_bytes = fread(file, 1, sizeof file, fopen(argv[argc - 1], "rb")), bytes;
    micrort_model *model;
    assert(!micrort_model_bytes(file, file_bytes, &bytes, &error));
    assert(!micrort_open(file, file_bytes, NULL, malloc(bytes), bytes, &model, &error));
    bytes = micrort_context_bytes(model, 1);
    assert(!micrort_make_context(model, NULL, malloc(bytes), bytes, &context, &error));

    assert(!strcmp(micrort_frame_format(model, 0), "grey"));
    assert(!micrort_frame_format(model, 1) && !micrort_frame_format(model, 2) && !micrort_frame_format(NULL, 0));
    REFUSED(run(12, 0, 0, picture), "but the tensor has 8");
    REFUSED(run(6, 3, 0, picture), "a row has 4 bytes");
    REFUSED(run(10, 6, 0, picture), "not 2 times its stride");
    REFUSED(run(8, SIZE_MAX / 2 + 5, 0, picture), "not 2 times its stride");
    REFUSED(run(8, 0, 6, picture), "is not a frame");
    REFUSED(run(12, 6, 0, frame + 9), "overlaps");

    assert(!run(12, 6, 0, picture));
    for (int i = 0; i < 8; i++) printf("%d%c", picture[i], i < 7 ? ' ' : '\n');
    return 0;
}
