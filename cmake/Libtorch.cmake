# Defines the target libtorch from LIBTORCH: an unpacked libtorch, a conda environment, or the folder
# of Python's torch package. Upstream's TorchConfig.cmake is not used, because for a CUDA build it
# demands the toolkit, and for conda's a protobuf compiler, even to run on a CPU.
set(LIBTORCH "$ENV{LIBTORCH}" CACHE PATH "Folder that holds libtorch's lib/ and include/")
if(NOT LIBTORCH)
  set(LIBTORCH ${PROJECT_SOURCE_DIR}/.deps/libtorch) # where make puts it
endif()
if(NOT EXISTS ${LIBTORCH}/lib/libtorch_cpu.so)
  message(FATAL_ERROR "There is no lib/libtorch_cpu.so in ${LIBTORCH}. Set LIBTORCH, or run make.")
endif()

# In conda's Python package the libraries are links into the environment, which has the headers too.
file(REAL_PATH ${LIBTORCH}/lib/libtorch_cpu.so torch_cpu)
cmake_path(GET torch_cpu PARENT_PATH torch_lib)
cmake_path(GET torch_lib PARENT_PATH torch_root)
if(NOT EXISTS ${torch_root}/include/torch/script.h)
  message(FATAL_ERROR "The libtorch in ${torch_root} has no headers. Set LIBTORCH to one that has.")
endif()
message(STATUS "libtorch: ${torch_root}")

add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE
  ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
target_compile_options(libtorch INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fopenmp>)
# GNU's name for the OpenMP runtime, which the run path resolves to the copy that libtorch uses.
target_link_libraries(libtorch INTERFACE
  -Wl,--push-state,--no-as-needed ${torch_cpu} ${torch_lib}/libc10.so -Wl,--pop-state)
if(EXISTS ${torch_lib}/libgomp.so.1)
  target_link_libraries(libtorch INTERFACE ${torch_lib}/libgomp.so.1)
else()
  target_link_options(libtorch INTERFACE -fopenmp)
endif()
