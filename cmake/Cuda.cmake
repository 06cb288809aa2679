# If libtorch has CUDA and a matching toolkit is found, defines the targets cudart and libtorch_cuda.
# WHY_NO_CUDA is what the daemon says when its CUDA modules are not there. No nvcc is needed.
set(WHY_NO_CUDA "this build's libtorch is CPU-only (for a GPU, build with make CUDA=1)")
if(NOT EXISTS ${torch_lib}/libtorch_cuda.so)
  return()
endif()

# There must be one runtime in the process, so take the version that libtorch asks for.
file(STRINGS ${torch_lib}/libc10_cuda.so cudart_name REGEX "^libcudart.*\\.so\\.[0-9]+$" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+$" cuda_major "${cudart_name}")

find_program(nvcc nvcc NO_CACHE)
file(REAL_PATH "${nvcc}" nvcc)
cmake_path(GET nvcc PARENT_PATH nvcc_folder)
# PyPI's packages lie beside torch, and conda's in its environment. Then the system's toolkit.
set(cuda_roots
  ${torch_root}/../nvidia/cu${cuda_major} ${torch_root}/../nvidia/cuda_runtime
  ${torch_root}/../nvidia/cuda_nvcc ${torch_root} ${torch_root}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux
  $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${nvcc_folder}/.. /usr/local/cuda-${cuda_major} /usr/local/cuda /usr)

foreach(root IN LISTS cuda_roots)
  set(header ${root}/include/cuda_runtime_api.h)
  if(NOT cuda_headers AND EXISTS ${header})
    file(STRINGS ${header} version REGEX "^#define CUDART_VERSION +${cuda_major}[0-9][0-9][0-9]")
    if(version)
      set(cuda_headers ${root}/include)
    endif()
  endif()
endforeach()
# PyPI's runtime lacks these, which come in a package of their own.
find_path(cuda_crt_headers crt/host_defines.h
  HINTS ${cuda_headers}/.. ${cuda_roots} PATH_SUFFIXES include NO_CACHE NO_DEFAULT_PATH)
find_library(cudart_file NAMES ${cudart_name} HINTS ${cuda_roots} PATH_SUFFIXES lib lib64 NO_CACHE)

if(NOT cuda_headers OR NOT cuda_crt_headers OR NOT cudart_file)
  set(WHY_NO_CUDA "this build found no toolkit for its libtorch's CUDA ${cuda_major}, so set CUDA_HOME \
and run make clean and make, or build with make CUDA=1")
  message(WARNING "Building for the CPU only: ${WHY_NO_CUDA}.")
  return()
endif()
set(WHY_NO_CUDA "libsaccade_cuda.so is missing, so put it back beside saccade")
message(STATUS "CUDA ${cuda_major}: ${cuda_headers} and ${cudart_file}")

add_library(cudart INTERFACE)
target_include_directories(cudart SYSTEM INTERFACE ${cuda_headers} ${cuda_crt_headers})
target_link_libraries(cudart INTERFACE ${cudart_file})

# Its operators register themselves from static initialisers, which the linker does not count as use.
add_library(libtorch_cuda INTERFACE)
target_link_libraries(libtorch_cuda INTERFACE -Wl,--no-as-needed
  ${torch_lib}/libtorch_cuda.so ${torch_lib}/libc10_cuda.so)
