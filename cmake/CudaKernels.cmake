# Compiles runtime/cuda/kernels with NVRTC, and defines the target cuda_code, which holds the result
# as runtime/cuda/code.h declares it. If they cannot be compiled, it holds the reason instead.
set(SACCADE_CUDA_ARCHITECTURES "80;90;100;120" CACHE STRING
  "Compute capabilities to compile the GPU's kernels for. Later cards get the first one's PTX.")

set(nvrtc_roots ${torch_root}/../nvidia/cuda_nvrtc ${cuda_roots})
find_path(nvrtc_headers nvrtc.h HINTS ${nvrtc_roots} PATH_SUFFIXES include NO_CACHE NO_DEFAULT_PATH)
find_library(nvrtc_file NAMES libnvrtc.so.${cuda_major}
  HINTS ${nvrtc_headers}/.. ${nvrtc_roots} PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE}
  NO_CACHE NO_DEFAULT_PATH)
file(STRINGS ${cuda_headers}/cuda_runtime_api.h cudart_version REGEX "^#define CUDART_VERSION")
string(REGEX MATCH "[0-9]+" cudart_version "${cudart_version}")

set(why_no_code "")
if(cudart_version LESS 12080)
  set(why_no_code "its CUDA is older than 12.8, so build against a newer libtorch")
elseif(NOT nvrtc_headers OR NOT nvrtc_file)
  set(why_no_code "it found no NVRTC for CUDA ${cuda_major}, so set CUDA_HOME and run make clean \
and make, or build with make CUDA=1")
elseif(NOT SACCADE_CUDA_ARCHITECTURES)
  set(why_no_code "SACCADE_CUDA_ARCHITECTURES was empty")
endif()

set(code_folder ${PROJECT_BINARY_DIR}/cuda-kernels)
set(code_definitions "")
set(code_entries "")
set(code_files "")

macro(embed_code file capability is_ptx path)
  set(symbol code_${file}_${capability}_${is_ptx})
  string(APPEND code_definitions "EMBED(${symbol}, \"${path}\");\n")
  string(APPEND code_entries "    {\"${file}\", ${capability}, ${is_ptx}, ${symbol}},\n")
  list(APPEND code_files ${path})
endmacro()

if(why_no_code)
  message(STATUS "CUDA kernels: none, since ${why_no_code}")
else()
  message(STATUS "CUDA kernels: for ${SACCADE_CUDA_ARCHITECTURES}, with ${nvrtc_file}")
  add_executable(compile_kernels runtime/cuda/compiler/main.c)
  target_include_directories(compile_kernels SYSTEM PRIVATE ${nvrtc_headers})
  target_link_libraries(compile_kernels PRIVATE common ${nvrtc_file})
  # NVRTC opens a library that lies beside it, and only the older RPATH holds for that.
  target_link_options(compile_kernels PRIVATE LINKER:--disable-new-dtags)
  if(SACCADE_SANITIZE)
    target_compile_options(compile_kernels PRIVATE -fno-sanitize=all)
    target_link_options(compile_kernels PRIVATE -fno-sanitize=all)
  endif()

  file(MAKE_DIRECTORY ${code_folder})
  file(GLOB kernel_sources CONFIGURE_DEPENDS runtime/cuda/kernels/*.cu)
  file(GLOB kernel_headers CONFIGURE_DEPENDS runtime/cuda/kernels/*h runtime/cpu/activation.h)
  list(GET SACCADE_CUDA_ARCHITECTURES 0 first_capability)
  foreach(source IN LISTS kernel_sources)
    cmake_path(GET source STEM file)
    foreach(capability IN LISTS SACCADE_CUDA_ARCHITECTURES)
      set(output ${code_folder}/${file}.sm_${capability})
      add_custom_command(OUTPUT ${output}.cubin ${output}.ptx ${output}.log
        COMMAND compile_kernels ${source} ${output} -arch=sm_${capability} -I${PROJECT_SOURCE_DIR}
        DEPENDS compile_kernels ${source} ${kernel_headers}
        COMMENT "Compiling ${file}.cu for sm_${capability}" VERBATIM)
      embed_code(${file} ${capability} false ${output}.cubin)
    endforeach()
    embed_code(${file} ${first_capability} true ${code_folder}/${file}.sm_${first_capability}.ptx)
  endforeach()
endif()

configure_file(runtime/cuda/embedded.c.in ${code_folder}/embedded.c @ONLY)
set_source_files_properties(${code_folder}/embedded.c PROPERTIES OBJECT_DEPENDS "${code_files}")
add_library(cuda_code STATIC ${code_folder}/embedded.c ${code_files})
target_link_libraries(cuda_code PRIVATE common)
# A compiler cache does not see the files that the assembler includes.
set_target_properties(cuda_code PROPERTIES C_COMPILER_LAUNCHER "")
