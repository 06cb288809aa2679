cmake_minimum_required(VERSION 3.22)
project(saccade VERSION 0.1.0 LANGUAGES C CXX)

option(SACCADE_WERROR "Treat warnings as errors" OFF)
set(SACCADE_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
set(SACCADE_KIT "" CACHE PATH "A folder from make gpu-kit, to use in place of the system's libraries")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20) # libtorch's newer headers refuse anything less
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
if(SACCADE_KIT)
  include(cmake/Kit.cmake)
else()
  include(cmake/Libraries.cmake)
endif()
include(cmake/protobuf.cmake)
include(cmake/Libtorch.cmake)
include(cmake/CxxRuntime.cmake)
include(cmake/Cuda.cmake)
include(cmake/Nvjpeg.cmake)

# The C++ only makes calls, and libtorch's headers are slow to optimise, more so once instrumented.
set(cxx_effort -O1 -g1)
if(SACCADE_SANITIZE)
  set(cxx_effort -O0 -g1)
  add_compile_options(-fsanitize=${SACCADE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options(-fno-sanitize=vptr) # it needs type information that libtorch does not export
  add_link_options(-fsanitize=${SACCADE_SANITIZE})
endif()

# What all of our own code is compiled with.
add_library(common INTERFACE)
target_include_directories(common INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(common INTERFACE _GNU_SOURCE SACCADE_VERSION="${PROJECT_VERSION}")
target_compile_options(common INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers
  "$<$<COMPILE_LANGUAGE:C>:-Wshadow;-Wstrict-prototypes;-Wmissing-prototypes;-Wvla>"
  $<$<BOOL:${SACCADE_WERROR}>:-Werror>)

function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${name}/*.c)
  # These are targets of their own.
  list(FILTER sources EXCLUDE REGEX "^(server/cli/(main\\.c|manual/)|proto/image/codecs/|runtime/(cuda|cpu|graph)/)")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC common ${ARGN})
endfunction()

add_subdirectory(runtime/cpu)
add_layer(proto llhttp PkgConfig::CJSON PkgConfig::JPEG PkgConfig::PNG PkgConfig::ZLIB PkgConfig::DEFLATE m)
add_protobuf_library(inference_schema ${PROJECT_SOURCE_DIR}/proto/grpc/inference.proto)
add_protobuf_library(health_schema ${PROJECT_SOURCE_DIR}/proto/grpc/health.proto)
target_link_libraries(proto PUBLIC PkgConfig::SSL PkgConfig::CRYPTO PkgConfig::NGHTTP2 inference_schema health_schema)
add_subdirectory(runtime/graph)
add_layer(runtime proto kernels Threads::Threads ${CMAKE_DL_LIBS})
add_layer(model runtime xxhash_headers)
add_layer(server model PkgConfig::UV)

set_source_files_properties(runtime/device/gpu.c PROPERTIES
  COMPILE_DEFINITIONS WHY_NO_CUDA="${WHY_NO_CUDA}")

get_target_property(tiers kernels TIERS)
list(JOIN tiers " " tiers)
set_source_files_properties(runtime/versions.c PROPERTIES COMPILE_DEFINITIONS BUILT_TIERS="${tiers}")

set(builtin_model ${PROJECT_SOURCE_DIR}/model/builtin/superpoint-slim.pt)
set_source_files_properties(model/repository/builtin.c PROPERTIES
  COMPILE_DEFINITIONS BUILTIN_MODEL_PATH="${builtin_model}"
  OBJECT_DEPENDS ${builtin_model})

file(GLOB jpeg_samples ${PROJECT_SOURCE_DIR}/model/execute/samples/*.jpg)
set_source_files_properties(model/execute/jpeg_check.c PROPERTIES
  COMPILE_DEFINITIONS JPEG_SAMPLES="${PROJECT_SOURCE_DIR}/model/execute/samples"
  OBJECT_DEPENDS "${jpeg_samples}")

include(cmake/Page.cmake)
set(openapi ${PROJECT_SOURCE_DIR}/server/openapi.json)
set_source_files_properties(server/routes/native/openapi.c PROPERTIES
  COMPILE_DEFINITIONS OPENAPI_PATH="${openapi}"
  OBJECT_DEPENDS ${openapi})

# libtorch's headers take far longer than our code, so a target's C++ is compiled as one file. Under
# this name, clang's analyser looks into the files that it includes.
function(compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP UnifiedSource)
endfunction()

# A module that the daemon opens, not one that it links: runtime/engine.c says why.
file(GLOB shim_sources CONFIGURE_DEPENDS runtime/torch/*.cpp runtime/torch/gpu/*.cpp
  runtime/torch/graph/*.cpp)
add_library(saccade_torch MODULE ${shim_sources})
target_link_libraries(saccade_torch PRIVATE common graph libtorch xxhash_headers PkgConfig::CJSON)
compile_as_one(saccade_torch ${shim_sources})
target_compile_options(saccade_torch PRIVATE ${cxx_effort})
if(SACCADE_SANITIZE STREQUAL thread)
  # OpenMP's own code reads the fork's arguments before ours can declare the barrier.
  # Unless -O2 inlines them, the linker gives that code instrumented copies of std::min and the like.
  set_source_files_properties(runtime/torch/team.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_OPTIONS "-fno-sanitize=thread;-O2" COMPILE_DEFINITIONS ANNOTATE_FOR_TSAN)
endif()

include(cmake/Codecs.cmake)

add_executable(saccade server/cli/main.c)
target_link_libraries(saccade PRIVATE server)
# For runtime/os/thread_exit.c.
target_link_options(saccade PRIVATE
  LINKER:--undefined=__cxa_thread_atexit LINKER:--export-dynamic-symbol=__cxa_thread_atexit)
add_dependencies(saccade saccade_torch ${codec_modules})
if(SACCADE_SANITIZE)
  # A sanitizer's runtime loads the C++ runtime before libtorch can ask for its own, newer one.
  target_link_options(saccade PRIVATE -Wl,--no-as-needed ${cxx_runtime})
  set_target_properties(saccade PROPERTIES BUILD_RPATH "${cxx_runtime_folder}")
endif()

# The two modules that touch CUDA. The simulation builds the same files against its own headers.
function(add_cuda_modules suffix cudart libtorch_cuda)
  file(GLOB device_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/cuda/*.c)
  add_library(saccade_cuda${suffix} MODULE ${device_sources} ${PROJECT_SOURCE_DIR}/proto/core/status.c)
  target_link_libraries(saccade_cuda${suffix} PRIVATE common ${cudart} Threads::Threads m)
  target_link_options(saccade_cuda${suffix} PRIVATE -Wl,--no-undefined)
  add_library(saccade_torch_cuda${suffix} MODULE ${PROJECT_SOURCE_DIR}/runtime/torch/cuda/binding.cpp)
  target_link_libraries(saccade_torch_cuda${suffix} PRIVATE common ${libtorch_cuda} libtorch ${cudart})
  target_compile_options(saccade_torch_cuda${suffix} PRIVATE ${cxx_effort})
  foreach(module saccade_cuda saccade_torch_cuda)
    set_target_properties(${module}${suffix} PROPERTIES OUTPUT_NAME ${module})
  endforeach()
endfunction()

function(add_jpeg_module suffix nvjpeg)
  add_library(saccade_nvjpeg${suffix} MODULE
    ${PROJECT_SOURCE_DIR}/runtime/cuda/jpeg/decoder.c ${PROJECT_SOURCE_DIR}/proto/core/status.c)
  target_link_libraries(saccade_nvjpeg${suffix} PRIVATE common ${nvjpeg})
  target_link_options(saccade_nvjpeg${suffix} PRIVATE -Wl,--no-undefined)
  set_target_properties(saccade_nvjpeg${suffix} PROPERTIES OUTPUT_NAME saccade_nvjpeg)
endfunction()

if(TARGET nvjpeg)
  add_jpeg_module("" nvjpeg)
  add_dependencies(saccade saccade_nvjpeg)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/libsaccade_nvjpeg.so)
endif()

if(TARGET cudart)
  include(cmake/CudaKernels.cmake)
  add_cuda_modules("" cudart libtorch_cuda)
  target_link_libraries(saccade_cuda PRIVATE cuda_code)
  add_dependencies(saccade saccade_cuda saccade_torch_cuda)
else()
  # An earlier configuration's would be for another libtorch.
  file(REMOVE ${PROJECT_BINARY_DIR}/libsaccade_cuda.so ${PROJECT_BINARY_DIR}/libsaccade_torch_cuda.so)
endif()

include(cmake/Manual.cmake)
include(cmake/Install.cmake)
add_subdirectory(tests EXCLUDE_FROM_ALL)
