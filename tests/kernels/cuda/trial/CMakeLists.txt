# The trial kernels have run on a GPU, so they test the emulator. They are no part of the project.
set(SACCADE_TRIAL_KERNELS ${root}/../shared/gpu CACHE PATH "Folder of the trial kernels, if any")

# For clang-tidy, also where there are none.
add_library(gpu_trial_main OBJECT main.c)
target_link_libraries(gpu_trial_main PRIVATE common gpu_emulator)
if(NOT EXISTS ${SACCADE_TRIAL_KERNELS}/conv.cu)
  return()
endif()

add_gpu_program(check_gpu_trial)
target_link_libraries(check_gpu_trial PRIVATE gpu_trial_main gpu_emulator)
add_dependencies(check_gpu_kernels_emulated check_gpu_trial)

# Each is an unchanged copy, beside our primitives.
configure_file(primitives.cuh primitives.cuh COPYONLY)
function(add_trial_kernel name file)
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
  configure_file(${SACCADE_TRIAL_KERNELS}/${file} ${copy} COPYONLY NO_SOURCE_PERMISSIONS)
  set_source_files_properties(${copy} PROPERTIES LANGUAGE CXX
    COMPILE_DEFINITIONS "convolve=${name};${ARGN}"
    COMPILE_OPTIONS "${emulated_options};-w;--include=tests/kernels/cuda/emulator/language.hpp")
  target_sources(check_gpu_trial PRIVATE ${copy})
endfunction()

add_trial_kernel(trial_gather_split8 gather.cu TILES=1 WARPS=8 SPLIT=8)
add_trial_kernel(trial_gather_split1 gather.cu TILES=2 WARPS=4 SPLIT=1)
add_trial_kernel(trial_stem_bf16 conv.cu PARTS=2 ROWS=2 SIZE=3 POOL=1 STEM=1 FLOAT_OUT=0)
add_trial_kernel(trial_last_bf16 conv.cu PARTS=2 ROWS=4 SIZE=3 POOL=0 STEM=0 FLOAT_OUT=1)
add_trial_kernel(trial_stem_f16 conv.cu PARTS=1 ROWS=2 SIZE=3 POOL=1 STEM=1 FLOAT_OUT=0)
add_trial_kernel(trial_last_f16 conv.cu PARTS=1 ROWS=4 SIZE=3 POOL=0 STEM=0 FLOAT_OUT=1)
add_trial_kernel(trial_keypoints keypoints.cu RADIUS=4)
