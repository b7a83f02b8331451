
/* Gives an output of the latest run, by its number, as micrort_result does. Those whose sizes depend on data come only
 * this way, and have an _INDEX above.
 * If a run gives MICRORT_NEEDS_MEMORY, compile ${name}.c with a larger ${NAME}_CONTEXT_BYTES. */
micrort_status ${name}_result(size_t index, micrort_tensor_info *info, const void **data);
