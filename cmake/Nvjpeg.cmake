# After Cuda.cmake. Defines the target nvjpeg, if there is one for libtorch's major version of CUDA.
# Otherwise NVJPEG_MISSING is that version, for scripts/build.sh to fetch.
unset(NVJPEG_MISSING CACHE)
if(NOT TARGET cudart)
  return()
endif()

# PyPI's package for CUDA 12 has a folder of its own, and that for 13 shares one.
set(nvjpeg_roots)
foreach(site ${torch_root}/.. ${PROJECT_SOURCE_DIR}/.deps/nvjpeg-${cuda_major})
  list(APPEND nvjpeg_roots ${site}/nvidia/cu${cuda_major} ${site}/nvidia/nvjpeg)
endforeach()
list(APPEND nvjpeg_roots ${cuda_roots})
if(SACCADE_KIT)
  list(APPEND nvjpeg_roots ${SACCADE_KIT}/nvjpeg)
endif()

foreach(root IN LISTS nvjpeg_roots)
  find_library(nvjpeg_file NAMES libnvjpeg.so.${cuda_major}
    PATHS ${root} PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_CACHE NO_DEFAULT_PATH)
  if(nvjpeg_file AND EXISTS ${root}/include/nvjpeg.h)
    set(nvjpeg_headers ${root}/include)
    break()
  endif()
  unset(nvjpeg_file)
endforeach()

if(NOT nvjpeg_headers)
  set(NVJPEG_MISSING ${cuda_major} CACHE INTERNAL "")
  message(STATUS "nvJPEG: none for CUDA ${cuda_major}, so JPEGs are decoded on the CPU")
  return()
endif()
message(STATUS "nvJPEG: ${nvjpeg_headers} and ${nvjpeg_file}")
cmake_path(GET nvjpeg_file PARENT_PATH nvjpeg_folder)
file(REAL_PATH ${nvjpeg_folder} nvjpeg_folder)

# nvjpeg.h includes the runtime's headers. Linking by path also puts the folder on the run path.
add_library(nvjpeg INTERFACE)
target_include_directories(nvjpeg SYSTEM INTERFACE ${nvjpeg_headers})
target_link_libraries(nvjpeg INTERFACE cudart ${nvjpeg_file})
