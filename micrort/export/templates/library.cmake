cmake_minimum_required(VERSION 3.13)
project(micrort VERSION $version LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CMAKE_BUILD_TYPE Release)
endif()

# An app takes this with add_subdirectory, and links to micrort::micrort.
add_library(micrort micrort.c kernels.c dot_kernels.c)
add_library(micrort::micrort ALIAS micrort)
target_include_directories(micrort INTERFACE .)
target_link_libraries(micrort PUBLIC m)

option(MICRORT_OPENMP "Run on OpenMP's threads" OFF)
if(MICRORT_OPENMP)
    find_package(OpenMP REQUIRED)
    target_link_libraries(micrort PUBLIC OpenMP::OpenMP_C)
endif()
