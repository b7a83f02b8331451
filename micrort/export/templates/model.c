/* The engine, private to this model, and the model's memory. */
#include "${name}_options.h"

#define MICRORT_API static __attribute__((unused))
#include "micrort/micrort.c"

#include "${name}.h"

#ifndef ${NAME}_CONTEXT_BYTES
#ifdef TARGET_HAS_LEAST_SCRATCH
#define ${NAME}_CONTEXT_BYTES $least_context_bytes
#else
#define ${NAME}_CONTEXT_BYTES $context_bytes
#endif
#endif

extern const char ${name}_file[];

static struct {
    char model[$model_bytes];
    char context[${NAME}_CONTEXT_BYTES];
} memory;
static micrort_context *context;

static micrort_status prepare(micrort_error *error) {
    const micrort_open_options options = {.size = sizeof options, .flags = MICRORT_SKIP_WEIGHT_CHECKSUM};
    const micrort_context_options threads = {.size = sizeof threads, .threads = $threads};
    micrort_model *model;
    micrort_status status = micrort_open(${name}_file, $file_bytes, &options, memory.model, sizeof memory.model, &model, error);
    return status ? status : micrort_make_context(model, &threads, memory.context, sizeof memory.context, &context, error);
}

micrort_status ${name}_run($parameters) {
    const micrort_input inputs[] = {$inputs};
    const micrort_output outputs[] = {$outputs};
    micrort_status status = context ? MICRORT_OK : prepare(error);
    return status ? status : micrort_run(context, inputs, $input_count, outputs, $output_count, error);
}
$result