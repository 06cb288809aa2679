# One checker, over three runtimes: the emulator, the simulation's stand-ins, and a real GPU.
set(root ${PROJECT_SOURCE_DIR})
set(host_sources chain.c image_pass.c keypoints.c layer.c library.c pack.c)
list(TRANSFORM host_sources PREPEND ${root}/runtime/cuda/)
file(GLOB check_sources CONFIGURE_DEPENDS check*.c)
add_library(gpu_checks OBJECT ${check_sources} buffers.c ../harness.c ../layers.c ../reference.c
  ${host_sources} ${root}/model/heads/suppress.c)
target_link_libraries(gpu_checks PUBLIC proto kernels Threads::Threads m)
target_link_options(gpu_checks INTERFACE LINKER:--wrap=launch,--wrap=launch_count_multiprocessors)

function(add_gpu_checker name)
  add_executable(${name} ${root}/runtime/cuda/launch.c ${ARGN})
  target_link_libraries(${name} PRIVATE gpu_checks)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# The kernels' own files. Any misaligned access, index past an array or overflow traps.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${root}/runtime/cuda/kernels/*.cu)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-O1;-fno-strict-aliasing;-Wno-unknown-pragmas;-fsanitize-undefined-trap-on-error;\
-fsanitize=alignment,bounds,signed-integer-overflow,shift-exponent")
add_gpu_checker(check_gpu_kernels_emulated ${kernel_sources}
  emulator/instructions.c emulator/runtime.c emulator/threads.c)
target_include_directories(check_gpu_kernels_emulated BEFORE PRIVATE
  emulator ${root}/tests/cuda_sim/include)

# Nothing calls the stand-ins by name: they register themselves.
add_gpu_checker(check_gpu_kernels_simulated backend_cuda.c)
target_link_libraries(check_gpu_kernels_simulated PRIVATE
  -Wl,--push-state,--no-as-needed simulated_torch -Wl,--pop-state simulated_cudart)

if(TARGET cudart)
  add_gpu_checker(check_gpu_kernels backend_cuda.c)
  target_link_libraries(check_gpu_kernels PRIVATE cuda_code cudart)
endif()
