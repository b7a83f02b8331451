find_package(OpenMP REQUIRED)
target_link_libraries(${name}_model PUBLIC OpenMP::OpenMP_C)
