# The target simulation makes the folder sim: the daemon as it ships, with its two CUDA modules built
# against the simulated runtime.
set(folder ${PROJECT_BINARY_DIR}/sim)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${folder})

add_library(simulated_cudart SHARED devices.c image_pass.c launch.c memory.c nearest.c streams.c)
target_include_directories(simulated_cudart BEFORE PUBLIC include)
target_link_libraries(simulated_cudart PUBLIC common PRIVATE Threads::Threads)

file(GLOB torch_sources CONFIGURE_DEPENDS torch/*.cpp)
add_library(simulated_torch SHARED ${torch_sources})
compile_as_one(simulated_torch ${torch_sources})
target_link_libraries(simulated_torch PRIVATE simulated_cudart libtorch)
target_compile_options(simulated_torch PRIVATE ${cxx_effort})

add_library(simulated_nvjpeg SHARED jpeg/nvjpeg.c)
target_link_libraries(simulated_nvjpeg PUBLIC simulated_cudart PRIVATE PkgConfig::JPEG)

add_cuda_modules(_simulated simulated_cudart simulated_torch)
add_jpeg_module(_simulated simulated_nvjpeg)

set(links)
foreach(module saccade_torch ${codec_modules})
  list(APPEND links COMMAND ${CMAKE_COMMAND} -E create_symlink ../lib${module}.so ${folder}/lib${module}.so)
endforeach()

# A copy, since the daemon looks for its modules beside the file that a link leads to.
add_custom_command(OUTPUT ${folder}/saccade DEPENDS saccade
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:saccade> ${folder}
  ${links})
add_custom_target(simulation DEPENDS ${folder}/saccade)
add_dependencies(simulation saccade_cuda_simulated saccade_torch_cuda_simulated
  saccade_nvjpeg_simulated)
