/* A model that micrort $version exported. */
#ifndef ${NAME}_MODEL_H
#define ${NAME}_MODEL_H

#include "micrort/micrort.h"

/* The inputs and outputs are dense, in row-major order. A quantized element q stands for (q - ZERO_POINT) * SCALE. */

$definitions

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the model, and returns 0 or a status of micrort.h. `error` may be NULL. An output may overlap nothing.
 * The model has one static block of memory, so a call must end before the next begins. */
micrort_status ${name}_run($parameters);
$result
#ifdef __cplusplus
}
#endif
#endif
