# The kernels and their checker alone, which need no library and so cross-compile.
cmake_minimum_required(VERSION 3.22)
project(saccade_kernels LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
find_package(Threads REQUIRED)

add_library(common INTERFACE)
target_include_directories(common INTERFACE ../..)
target_compile_definitions(common INTERFACE _GNU_SOURCE)
target_compile_options(common INTERFACE -Wall -Wextra -Wno-missing-field-initializers -Werror)

add_subdirectory(../../runtime/cpu kernels)
include(Checker.cmake)

option(EMULATE_AVX512 "Check that tier through avx512/immintrin.h, on a processor with AVX2" OFF)
if(EMULATE_AVX512)
  set_property(TARGET kernels_avx512 PROPERTY COMPILE_OPTIONS -ffp-contract=off -mfma -Wno-psabi)
  target_include_directories(kernels_avx512 BEFORE PRIVATE avx512)
  target_compile_options(kernels PRIVATE "-D__builtin_cpu_supports(name)=1")
  foreach(tier portable avx2 avx512)
    target_compile_definitions(kernels_${tier} PRIVATE KEEP_LOOPS)
  endforeach()
endif()
