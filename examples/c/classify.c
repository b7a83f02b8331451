/* Reads a handwritten digit:  classify digits.mrt picture.pgm */
#include <stdio.h>
#include <stdlib.h>

#include <micrort.h>

enum { SIDE = 28, CLASSES = 10 };

static _Alignas(MICRORT_ALIGNMENT) char file[1 << 20];

static void check(int ok, const char *message) {
    if (!ok) fprintf(stderr, "classify: %s\n", message), exit(1);
}

int main(int argc, char **argv) {
    check(argc == 3, "usage: classify MODEL.mrt PICTURE.pgm");
    FILE *stream = fopen(argv[1], "rb");
    check(stream != NULL, "cannot open the model");
    size_t file_bytes = fread(file, 1, sizeof file, stream);

    /* The library says how much memory it needs, and never allocates any. */
    micrort_error error = {.size = sizeof error};
    micrort_model *model;
    micrort_context *context;
    size_t bytes;
    check(!micrort_model_bytes(file, file_bytes, &bytes, &error), error.message);
    check(!micrort_open(file, file_bytes, NULL, malloc(bytes), bytes, &model, &error), error.message);
    bytes = micrort_context_bytes(model, 1);
    check(!micrort_make_context(model, NULL, malloc(bytes), bytes, &context, &error), error.message);

    unsigned char pixels[SIDE * SIDE];
    int width, height, white;
    stream = fopen(argv[2], "rb");
    check(stream && fscanf(stream, "P5 %d %d %d%*c", &width, &height, &white) == 3 && width == SIDE &&
              height == SIDE && white == 255 && fread(pixels, sizeof pixels, 1, stream) == 1,
          "the picture must be a binary PGM of 28 by 28, with 8 bits and no comment");
    float image[SIDE * SIDE], probabilities[CLASSES];
    for (int i = 0; i < SIDE * SIDE; i++) image[i] = pixels[i] / 255.0f;

    micrort_input input = {image, sizeof image};
    micrort_output output = {probabilities, sizeof probabilities};
    check(!micrort_run(context, &input, 1, &output, 1, &error), error.message);

    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    printf("%s shows a %d (%.1f%%)\n", argv[2], best, 100 * probabilities[best]);
    return 0;
}
