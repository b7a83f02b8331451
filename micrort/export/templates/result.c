
micrort_status ${name}_result(size_t index, micrort_tensor_info *info, const void **data) {
    return micrort_result(context, index, info, data);
}
