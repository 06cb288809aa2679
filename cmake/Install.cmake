# cmake --install. The form is chosen then, by component, so that one build serves all three:
#   carry-none      finds libtorch where it was built against it, and carries only what else make fetched
#   carry-libtorch  has its own copy too, and needs the distribution's other libraries
#   carry-all       needs only glibc
# With no component it is the first, unless libtorch would go with the checkout.
set(torch_targets saccade_torch)
if(TARGET cudart)
  list(APPEND torch_targets saccade_cuda saccade_torch_cuda)
endif()
if(TARGET saccade_nvjpeg)
  list(APPEND torch_targets saccade_nvjpeg)
endif()
set(other_targets saccade ${codec_modules})

# Installing can only shorten a run path, so the carried folders are in it from the start. Unlike
# RUNPATH, the older RPATH also holds for what the libraries need in turn, so no carried library is
# edited. It also comes before LD_LIBRARY_PATH, which on a cluster may name any other libtorch.
set(torch_run_path "$ORIGIN/torch:$ORIGIN/system")
set(other_run_path "$ORIGIN/system")
foreach(group torch other)
  set(${group}_files)
  foreach(target ${${group}_targets})
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
    set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH "${${group}_run_path}")
    list(APPEND ${group}_files $<TARGET_FILE_NAME:${target}>)
  endforeach()
endforeach()

# libtorch is loaded first, so its modules choose the C++ runtime for the codecs.
if(cxx_runtime_source AND NOT cxx_runtime_source STREQUAL torch_lib)
  set_property(TARGET ${torch_targets} APPEND PROPERTY BUILD_RPATH ${cxx_runtime_folder})
endif()
list(TRANSFORM fetched_modules REPLACE ".+" "$<TARGET_FILE_NAME:\\0>" OUTPUT_VARIABLE fetched_files)

file(REAL_PATH ${PROJECT_SOURCE_DIR} checkout)
set(downloads ${checkout}/.deps)
if(EXISTS ${downloads}) # It may be a link.
  file(REAL_PATH ${downloads} downloads)
endif()

# Sets the variable to `inside` if the path would go with the checkout, and otherwise to none.
function(choose_carry variable path inside)
  cmake_path(IS_PREFIX checkout "${path}" in_checkout)
  cmake_path(IS_PREFIX downloads "${path}" in_downloads)
  set(${variable} none PARENT_SCOPE)
  if(in_checkout OR in_downloads)
    set(${variable} ${inside} PARENT_SCOPE)
  endif()
endfunction()

choose_carry(default_carry ${torch_root} libtorch)
set(least_carry none)
if(TARGET saccade_nvjpeg)
  choose_carry(least_carry ${nvjpeg_folder} nvjpeg)
endif()

function(install_form carry)
  install(CODE "
    set(carry ${carry})
    set(least_carry ${least_carry})
    set(source [[${PROJECT_SOURCE_DIR}]])
    set(build [[${PROJECT_BINARY_DIR}]])
    set(compiler [[${CMAKE_C_COMPILER}]])
    set(torch_lib [[${torch_lib}]])
    set(torch_files ${torch_files})
    set(other_files ${other_files})
    set(fetched_files ${fetched_files})
    set(fetched_codecs [[${fetched_codecs}]])
    set(torch_run_path [[${torch_run_path}]])
    set(other_run_path [[${other_run_path}]])
    include([[${PROJECT_SOURCE_DIR}/cmake/InstallFiles.cmake]])" ${ARGN})
endfunction()

install_form(${default_carry})
foreach(carry none libtorch all)
  install_form(${carry} COMPONENT carry-${carry} EXCLUDE_FROM_ALL)
endforeach()
