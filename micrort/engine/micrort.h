/* micrort: runs compiled models (.mrt files) in memory that the caller provides.
 *
 *     micrort_model_bytes       → micrort_open           once for a file
 *     micrort_specialised_bytes → micrort_specialise     for each new set of input sizes, if those are free
 *     micrort_context_bytes     → micrort_make_context   once for each caller that runs at the same time
 *     micrort_run                                        for each inference
 *
 * The library never allocates, prints or exits. A run on one thread makes no system call. Only a run on OpenMP's
 * threads has global state: it takes as many as the system allows, and from then on they are ended before a fork.
 *
 * Lifetimes. A file must stay in place and unchanged for as long as its model is used, since the weights are
 * read where they lie. So must a model's memory for as long as its contexts are used. Neither a model nor a
 * context may be moved or copied, but by micrort_move_context. Nothing needs closing: when no call is under way, reuse
 * or free the memory.
 *
 * Alignment. A file starts at a multiple of MICRORT_ALIGNMENT, as any mapping does. An input or output is aligned
 * as its elements are, and is fastest at MICRORT_ALIGNMENT. Memory for a model or a context may start anywhere.
 *
 * Threads. A model never changes, so any number of threads may use it. A context runs one inference at a time.
 *
 * Stack. No call, and no worker, takes more than MICRORT_STACK_BYTES.
 *
 * Structs begin with their own size, so that they can grow. Set it, and zero the fields that you don't use:
 *
 *     micrort_error error = {.size = sizeof error};
 *
 * The library touches only the fields that both it and the program know. An option that it doesn't know must be
 * zero, or the call gives MICRORT_UNSUPPORTED. Pointers to options and to errors may be NULL.
 *
 * Later versions only add to this header, so a program goes on working with them, rebuilt or not. The wording of
 * messages and the amounts of memory may change: test the status, and ask for the sizes at run time.
 */
#ifndef MICRORT_H
#define MICRORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef MICRORT_API
#if defined(__GNUC__) && !defined(_WIN32)
#define MICRORT_API __attribute__((visibility("default")))
#else
#define MICRORT_API
#endif
#endif

#define MICRORT_ALIGNMENT 64
#define MICRORT_STACK_BYTES (32 * 1024)
#define MICRORT_MAX_THREADS 256
#define MICRORT_FREE (-1)

typedef struct micrort_model micrort_model;
typedef struct micrort_context micrort_context;

/* Later versions may add to both of these lists. */
typedef int32_t micrort_status;
enum {
    MICRORT_OK = 0,
    MICRORT_BAD_ARGUMENT = 1, /* a pointer, size, alignment or overlap that this header forbids */
    MICRORT_BAD_FILE = 2,     /* not a .mrt file, or a damaged one */
    MICRORT_UNSUPPORTED = 3,  /* a file or an option from a newer version, or a kernel set that the CPU lacks */
    MICRORT_TOO_LARGE = 4,    /* for this address space, or for max_tensor_bytes */
    MICRORT_BAD_INPUT = 5,    /* sizes that the model can't take, an index out of range, or a division by zero */
    MICRORT_STOPPED = 6,      /* by micrort_stop; the outputs mean nothing */
    MICRORT_NEEDS_MEMORY = 7  /* a model with blocks has paused; see micrort_resume */
};

typedef int32_t micrort_type;
enum {
    MICRORT_BOOL = 0x10, /* one byte, 0 or 1 */
    MICRORT_INT8 = 0x20,
    MICRORT_UINT8 = 0x30,
    MICRORT_FLOAT16 = 0x11,
    MICRORT_BFLOAT16 = 0x21,
    MICRORT_FLOAT32 = 0x12,
    MICRORT_INT32 = 0x22,
    MICRORT_INT64 = 0x13,
    MICRORT_INT16 = 0x31,
    MICRORT_UINT16 = 0x41,
    MICRORT_UINT32 = 0x32,
    MICRORT_UINT64 = 0x23,
    MICRORT_FLOAT64 = 0x33
};

/* Filled in by a call that fails, and left alone by one that succeeds. */
typedef struct micrort_error {
    size_t size;
    char message[256];
} micrort_error;

/* The library's version, such as "0.2.0". */
MICRORT_API const char *micrort_version(void);

/* ---- Models ---- */

enum {
    /* Don't read the weights to check them. Damaged ones then give wrong answers, but still no wild access. */
    MICRORT_SKIP_WEIGHT_CHECKSUM = 1
};

typedef struct micrort_open_options {
    size_t size;
    size_t flags;
    const char *isa;         /* a kernel set's name; NULL takes the best for this CPU */
    size_t max_tensor_bytes; /* refuse a model whose outputs and inner tensors need more; 0 sets no limit */
} micrort_open_options;

/* How much memory micrort_open needs for this file: about 1.2 KB for each step. */
MICRORT_API micrort_status micrort_model_bytes(const void *file, size_t file_bytes, size_t *bytes, micrort_error *error);

/* Checks the whole file and prepares it for this CPU. Bytes past the file's own end are ignored. */
MICRORT_API micrort_status micrort_open(const void *file, size_t file_bytes, const micrort_open_options *options,
                                        void *memory, size_t memory_bytes, micrort_model **model, micrort_error *error);

/* The kernel set that the model runs on, such as "avx2" or "neon". */
MICRORT_API const char *micrort_isa(const micrort_model *model);

/* An input or an output: dense, in row-major order. The pointers last as long as the model and its file. */
typedef struct micrort_tensor_info {
    size_t size;
    const char *name;
    const int64_t *shape; /* MICRORT_FREE where a size must still be given, or depends on data */
    size_t rank;
    size_t bytes;         /* 0 if any size is MICRORT_FREE */
    micrort_type type;
    int32_t zero_point; /* A quantized element q stands for (q - zero_point) * scale. */
    double scale;       /* 0 if it isn't quantized */
} micrort_tensor_info;

MICRORT_API size_t micrort_input_count(const micrort_model *model);
MICRORT_API size_t micrort_output_count(const micrort_model *model);

/* MICRORT_BAD_ARGUMENT past the last. */
MICRORT_API micrort_status micrort_input_info(const micrort_model *model, size_t index, micrort_tensor_info *info);
MICRORT_API micrort_status micrort_output_info(const micrort_model *model, size_t index, micrort_tensor_info *info);

/* The index, or -1. */
MICRORT_API ptrdiff_t micrort_find_input(const micrort_model *model, const char *name);
MICRORT_API ptrdiff_t micrort_find_output(const micrort_model *model, const char *name);

/* The key of each of the model's key/value strings, and the value of a key. NULL if there is none. */
MICRORT_API const char *micrort_metadata_key(const micrort_model *model, size_t index);
MICRORT_API const char *micrort_metadata(const micrort_model *model, const char *key);

/* ---- Contexts ---- */

typedef void (*micrort_worker)(void *run, size_t index);

/* Calls worker(run, index) once for each index below `count`, on the app's own threads, the calling one too,
 * and returns when all those calls have. Any one of them can finish the run alone, so they may start late or
 * follow one another, and no call waits for another to begin. */
typedef void (*micrort_dispatch)(void *user, micrort_worker worker, void *run, size_t count);

typedef struct micrort_context_options {
    size_t size;
    size_t threads;            /* 0 means 1. A model too small to gain from them all uses fewer. */
    micrort_dispatch dispatch; /* NULL takes OpenMP's threads, or one thread in a build without it */
    void *user;
} micrort_context_options;

/* How much memory micrort_make_context needs. 0 if `threads` is over MICRORT_MAX_THREADS, the sum overflows,
 * or the model's sizes must still be given. */
MICRORT_API size_t micrort_context_bytes(const micrort_model *model, size_t threads);

/* The memory need not be cleared. */
MICRORT_API micrort_status micrort_make_context(const micrort_model *model, const micrort_context_options *options,
                                                void *memory, size_t memory_bytes, micrort_context **context,
                                                micrort_error *error);

/* ---- Free sizes ---- */

/* Whether the model was saved with free sizes. If only its batch is free, and it has no blocks, it also runs as it is,
 * on one sample. Any other such model has no plan of its own, and so can have no context. */
MICRORT_API int micrort_has_free_sizes(const micrort_model *model);

/* An input's shape, with its fixed sizes too. This never grows, so that it can stand in arrays. */
typedef struct micrort_shape { const int64_t *sizes; size_t rank; } micrort_shape;

/* How much memory micrort_specialise needs for these shapes of all the inputs, which is enough for smaller ones too. */
MICRORT_API micrort_status micrort_specialised_bytes(const micrort_model *model, const micrort_shape *shapes,
                                                     size_t count, size_t *bytes, micrort_error *error);

/* Makes an ordinary model for these shapes. Ask it for the shapes of the outputs, and make contexts for it. It shares
 * the file with `model`, and nothing else. For other shapes, call again with the same memory or with more. */
MICRORT_API micrort_status micrort_specialise(const micrort_model *model, const micrort_shape *shapes, size_t count,
                                              void *memory, size_t memory_bytes, micrort_model **sized,
                                              micrort_error *error);

/* How much memory to set aside for a context, to serve inputs up to the largest. For the scratch of smaller ones it
 * allows 512 KB, or with several threads 1 MB each. `memory` is worked in, as by micrort_specialise, and is free again
 * afterwards. */
MICRORT_API micrort_status micrort_context_bytes_up_to(const micrort_model *model, const micrort_shape *largest,
                                                       size_t count, size_t threads, void *memory, size_t memory_bytes,
                                                       size_t *bytes, micrort_error *error);

/* ---- Running ---- */

/* These two never grow, so that they can stand in arrays. `bytes` must be exactly the tensor's. */
typedef struct micrort_input { const void *data; size_t bytes; } micrort_input;
typedef struct micrort_output { void *data; size_t bytes; } micrort_output;

/* Takes every input and output, in the model's order. Inputs are never written to, and may overlap one another.
 * An output may overlap nothing. Nothing carries over from one run to the next, even one that failed, but that each
 * draws other random numbers. */
MICRORT_API micrort_status micrort_run(micrort_context *context, const micrort_input *inputs, size_t input_count,
                                       const micrort_output *outputs, size_t output_count, micrort_error *error);

/* Starts the context's random numbers afresh: one seed always gives one sequence of runs. A new context has seed 0. */
MICRORT_API micrort_status micrort_seed(micrort_context *context, uint64_t seed, micrort_error *error);

/* Asks the context's run to stop, and returns at once. Any thread or signal handler may call it. The run soon gives
 * MICRORT_STOPPED, unless it finishes first. Returns 1 if a run was under way. If none was, it returns 0 and has no
 * effect on later runs. */
MICRORT_API int micrort_stop(micrort_context *context);

/* ---- Frames ---- */

/* The format of an input that takes a camera's frame, such as "nv12". NULL for any other input. */
MICRORT_API const char *micrort_frame_format(const micrort_model *model, size_t index);

/* As micrort_run, for frames whose rows have padding, which are read in place. `strides` has for each input the bytes
 * from the start of one row to the next, or 0 if it is dense. The `bytes` of an input with a stride are that times its
 * first size. Rows of chroma have the same stride, but those of "i420" have half of it. */
MICRORT_API micrort_status micrort_run_strided(micrort_context *context, const micrort_input *inputs,
                                               const size_t *strides, size_t input_count,
                                               const micrort_output *outputs, size_t output_count,
                                               micrort_error *error);

/* ---- Sizes and branches that depend on data ---- */

/* Whether the model has loops, branches on its data, or sizes that only its data gives, as a detector's count of boxes
 * is. Such a model is run as any other, but for three things.
 *
 * Its context takes all the memory that it is given. micrort_context_bytes and micrort_context_bytes_up_to give what
 * suits ordinary data, and less may do. A run that needs more gives MICRORT_NEEDS_MEMORY.
 *
 * An output's buffer may be larger than the tensor, or NULL to leave the tensor in the context.
 *
 * micrort_run, and not micrort_specialise, refuses sizes that its operators cannot take. */
MICRORT_API int micrort_has_blocks(const micrort_model *model);

/* An output of the context's latest run, with its true shape, and in `data` where its elements lie, unless `data` is
 * NULL. The pointers last until the context runs or moves. MICRORT_BAD_ARGUMENT unless that run came to its end, which
 * it has if only a buffer was too small. */
MICRORT_API micrort_status micrort_result(const micrort_context *context, size_t index, micrort_tensor_info *info,
                                          const void **data);

/* After MICRORT_NEEDS_MEMORY, the least that the context needs to go on, and otherwise 0. It may pause again later, so
 * take half as much again. */
MICRORT_API size_t micrort_bytes_to_resume(const micrort_context *context);

/* Copies the context of a model with blocks to other memory, which is no smaller. The old memory is then free. If it
 * fails, `moved` is left alone. */
MICRORT_API micrort_status micrort_move_context(const micrort_context *context, void *memory, size_t memory_bytes,
                                                micrort_context **moved, micrort_error *error);

/* Goes on with a run that gave MICRORT_NEEDS_MEMORY, whose inputs must still be in place. To give up on it instead,
 * simply start another. */
MICRORT_API micrort_status micrort_resume(micrort_context *context, const micrort_output *outputs, size_t output_count,
                                          micrort_error *error);

#ifdef __cplusplus
}
#endif
#endif
