/* Finds boxes in the raw frames of standard input:  detect MODEL.mrt [STRIDE]
 *
 *     micrort compile yolov8n.onnx -o yolo.mrt --frame i420:1280x720 --resize letterbox --fill 114 --boxes yolov8
 *     ffmpeg -v error -i street.mp4 -s 1280x720 -pix_fmt yuv420p -f rawvideo - | detect yolo.mrt
 *
 * STRIDE is the bytes of a row, if the camera pads them. Each box gets a line: the number of its frame, its class, its
 * score, and its left, top, right and bottom. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <micrort.h>

enum { BOXES, SCORES, CLASSES, OUTPUTS };

typedef struct { micrort_context *context; void *memory; } Detector;

static micrort_error error = {.size = sizeof error};

static void check(int ok, const char *message) {
    if (!ok) fprintf(stderr, "detect: %s\n", message), exit(1);
}

static void *allocate(size_t bytes) {
    void *memory = NULL;
    check(!posix_memalign(&memory, MICRORT_ALIGNMENT, bytes + 1), "out of memory");
    return memory;
}

static micrort_model *open_model(const char *path) {
    struct stat status;
    FILE *stream = fopen(path, "rb");
    if (!stream || fstat(fileno(stream), &status)) check(0, strerror(errno));
    void *file = allocate((size_t)status.st_size);
    size_t file_bytes = fread(file, 1, (size_t)status.st_size, stream), bytes;
    if (ferror(stream)) check(0, strerror(errno));
    fclose(stream);

    micrort_model *model;
    check(!micrort_model_bytes(file, file_bytes, &bytes, &error), error.message);
    check(!micrort_open(file, file_bytes, NULL, allocate(bytes), bytes, &model, &error), error.message);
    return model;
}

static Detector make_detector(const micrort_model *model) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    micrort_context_options options = {.size = sizeof options, .threads = cores < 1 ? 1 : cores > 4 ? 4 : (size_t)cores};
    size_t bytes = micrort_context_bytes(model, options.threads);
    Detector detector = {NULL, allocate(bytes)};
    check(!micrort_make_context(model, &options, detector.memory, bytes, &detector.context, &error), error.message);
    return detector;
}

/* The outputs stay in the context, which grows if a frame has unusually many candidates. */
static void detect(Detector *detector, micrort_input frame, size_t stride) {
    const micrort_output outputs[OUTPUTS] = {{0}};
    micrort_status status = micrort_run_strided(detector->context, &frame, &stride, 1, outputs, OUTPUTS, &error);
    while (status == MICRORT_NEEDS_MEMORY) {
        size_t bytes = micrort_bytes_to_resume(detector->context) / 2 * 3;
        void *larger = allocate(bytes);
        check(!micrort_move_context(detector->context, larger, bytes, &detector->context, &error), error.message);
        free(detector->memory);
        detector->memory = larger;
        status = micrort_resume(detector->context, outputs, OUTPUTS, &error);
    }
    check(!status, error.message);
}

static const void *result(const micrort_context *context, size_t index, size_t item_bytes, size_t *count) {
    micrort_tensor_info info = {.size = sizeof info};
    const void *items;
    check(!micrort_result(context, index, &info, &items), "the run has no results");
    if (info.bytes / item_bytes < *count) *count = info.bytes / item_bytes;
    return items;
}

static void print_boxes(const micrort_context *context, uint64_t frame_number) {
    size_t count = SIZE_MAX;
    const float *box = result(context, BOXES, 4 * sizeof(float), &count);
    const float *scores = result(context, SCORES, sizeof(float), &count);
    const int64_t *classes = result(context, CLASSES, sizeof(int64_t), &count);
    for (size_t i = 0; i < count; i++, box += 4)
        printf("%" PRIu64 " %" PRId64 " %.4f %.1f %.1f %.1f %.1f\n", frame_number, classes[i], scores[i], box[0], box[1],
               box[2], box[3]);
    if (fflush(stdout)) check(0, strerror(errno));
}

static size_t parse_stride(const char *text, size_t row_bytes, size_t rows) {
    char *end;
    unsigned long long stride = strtoull(text, &end, 10);
    check(!*end && stride >= row_bytes && stride < SIZE_MAX / 2 / rows, "STRIDE is a number of bytes, at least a row's");
    return (size_t)stride;
}

int main(int argc, char **argv) {
    check((argc == 2 || argc == 3) && argv[1][0] != '-', "usage: detect MODEL.mrt [STRIDE] < FRAMES");
    micrort_model *model = open_model(argv[1]);
    micrort_tensor_info info = {.size = sizeof info};
    micrort_input_info(model, 0, &info);
    check(micrort_frame_format(model, 0) && info.rank && info.bytes && micrort_metadata(model, "micrort.boxes.head"),
          "compile the model with --boxes, and with a --frame that has a size");

    size_t rows = (size_t)info.shape[0], row_bytes = info.bytes / rows;
    size_t stride = argc == 3 ? parse_stride(argv[2], row_bytes, rows) : row_bytes, frame_bytes = rows * stride, got;
    void *frame = allocate(frame_bytes);
    Detector detector = make_detector(model);
    for (uint64_t number = 0; (got = fread(frame, 1, frame_bytes, stdin)) == frame_bytes; number++) {
        detect(&detector, (micrort_input){frame, frame_bytes}, stride);
        print_boxes(detector.context, number);
    }
    if (ferror(stdin)) check(0, strerror(errno));
    check(!got, "the input ends within a frame: is it in the format and the size that the model was compiled for?");
    return 0;
}
