# cmake -S examples/c -B build/cmake -DCMAKE_PREFIX_PATH=$PWD/build && cmake --build build/cmake
cmake_minimum_required(VERSION 3.13)
project(micrort_examples C)
find_package(micrort 0.2 CONFIG REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE micrort::micrort)

add_executable(micrort-bench bench.c)
target_link_libraries(micrort-bench PRIVATE micrort::static)

add_executable(any-size any_size.c)
target_link_libraries(any-size PRIVATE micrort::micrort)

add_executable(detect detect.c)
target_link_libraries(detect PRIVATE micrort::micrort)
