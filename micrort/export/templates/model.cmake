cmake_minimum_required(VERSION 3.13)
project($name C)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CMAKE_BUILD_TYPE Release)
endif()

# An app takes this with add_subdirectory, and links to ${name}::model.
add_library(${name}_model STATIC ${name}.c ${name}_data.c ${name}_kernels.c ${name}_dot_kernels.c)
add_library(${name}::model ALIAS ${name}_model)
target_include_directories(${name}_model INTERFACE .)
target_link_libraries(${name}_model PUBLIC m)
$openmp
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    add_executable(run_$name main.c)
    target_link_libraries(run_$name PRIVATE ${name}::model)
endif()
