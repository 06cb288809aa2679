# One checker, over three runtimes: the emulator, the simulation's stand-ins, and a real GPU.
set(root ${PROJECT_SOURCE_DIR})
set(host_sources chain.c code.c image_pass.c keypoints.c layer.c library.c nearest.c pack.c)
list(TRANSFORM host_sources PREPEND ${root}/runtime/cuda/)
add_library(gpu_host OBJECT ${host_sources} ../harness.c ../layers.c ../nearest_case.c ../reference.c)
target_link_libraries(gpu_host PUBLIC proto kernels Threads::Threads m)

file(GLOB check_sources CONFIGURE_DEPENDS check*.c)
add_library(gpu_checks OBJECT ${check_sources} buffers.c ${root}/model/heads/suppress.c)
target_link_libraries(gpu_checks PRIVATE common)
target_compile_options(gpu_checks PRIVATE -O1) # more takes longer than it saves
target_link_options(gpu_checks INTERFACE LINKER:--wrap=launch,--wrap=launch_count_multiprocessors)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
function(add_gpu_program name)
  add_executable(${name} ${root}/runtime/cuda/launch.c ${ARGN})
  target_link_libraries(${name} PRIVATE gpu_host)
endfunction()

# The kernels' own files, as C++. Any misaligned access, index past an array or overflow traps.
set(emulated_options -O1 -fno-strict-aliasing -Wno-unknown-pragmas -fsanitize-undefined-trap-on-error
  -fsanitize=alignment,bounds,signed-integer-overflow,shift-exponent)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${root}/runtime/cuda/kernels/*.cu)
set_source_files_properties(${kernel_sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "${emulated_options}")
add_library(gpu_emulator OBJECT ${kernel_sources}
  emulator/instructions.c emulator/runtime.c emulator/threads.c)
target_include_directories(gpu_emulator BEFORE PUBLIC emulator ${root}/tests/cuda_sim/include)
target_link_libraries(gpu_emulator PRIVATE common)

add_gpu_program(check_gpu_kernels_emulated)
target_link_libraries(check_gpu_kernels_emulated PRIVATE gpu_checks gpu_emulator)
add_subdirectory(trial)

# Nothing calls the stand-ins by name: they register themselves.
add_gpu_program(check_gpu_kernels_simulated backend_cuda.c)
target_link_libraries(check_gpu_kernels_simulated PRIVATE gpu_checks
  -Wl,--push-state,--no-as-needed simulated_torch -Wl,--pop-state simulated_cudart)

if(TARGET cudart)
  add_gpu_program(check_gpu_kernels backend_cuda.c)
  target_link_libraries(check_gpu_kernels PRIVATE gpu_checks cuda_code cudart)
endif()
