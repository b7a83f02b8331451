/* The engine, private to this model, and the model's memory. */
#include "${name}_options.h"

#define MICRORT_API static __attribute__((unused))
#include "micrort/micrort.c"

#include "${name}.h"

#if MICRORT_LEAN
enum { FILE_BYTES = $lean_file_bytes, MODEL_BYTES = $lean_model_bytes, THREADS = $lean_threads };
#else
enum { FILE_BYTES = $file_bytes, MODEL_BYTES = $model_bytes, THREADS = $threads };
#endif

#ifndef ${NAME}_CONTEXT_BYTES
#if MICRORT_LEAN
#define ${NAME}_CONTEXT_BYTES $lean_context_bytes
#elif defined TARGET_HAS_LEAST_SCRATCH
#define ${NAME}_CONTEXT_BYTES $least_context_bytes
#else
#define ${NAME}_CONTEXT_BYTES $context_bytes
#endif
#endif

extern const char ${name}_file[];

static struct {
    char model[MODEL_BYTES];
    char context[${NAME}_CONTEXT_BYTES];
} memory;
static micrort_context *context;

static micrort_status prepare(micrort_error *error) {
    const micrort_open_options options = {.size = sizeof options, .flags = MICRORT_SKIP_WEIGHT_CHECKSUM};
    const micrort_context_options threads = {.size = sizeof threads, .threads = THREADS};
    micrort_model *model;
    micrort_status status = micrort_open(${name}_file, FILE_BYTES, &options, memory.model, sizeof memory.model, &model, error);
    return status ? status : micrort_make_context(model, &threads, memory.context, sizeof memory.context, &context, error);
}

micrort_status ${name}_run($parameters) {
    const micrort_input inputs[] = {$inputs};
    const micrort_output outputs[] = {$outputs};
    micrort_status status = context ? MICRORT_OK : prepare(error);
    return status ? status : micrort_run(context, inputs, $input_count, outputs, $output_count, error);
}
$result