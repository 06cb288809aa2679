# A process has one C++ runtime, the first that is loaded. conda-forge's libraries need a newer one
# than Debian 12's, so this finds theirs: libtorch's if it has one, or else that of the codecs that
# make fetched. Links to just that, in a folder that holds nothing else, let a program load it early
# without taking conda's libuv as well.
set(fetched_codecs)
if(NOT SACCADE_KIT AND EXISTS ${PROJECT_SOURCE_DIR}/.deps/codecs/.specs)
  file(REAL_PATH ${PROJECT_SOURCE_DIR}/.deps/codecs fetched_codecs)
endif()

set(cxx_runtime_source)
if(EXISTS ${torch_lib}/libstdc++.so.6)
  set(cxx_runtime_source ${torch_lib})
elseif(fetched_codecs)
  set(cxx_runtime_source ${fetched_codecs}/lib)
endif()

file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/cxx-runtime)
if(cxx_runtime_source)
  set(cxx_runtime_folder ${PROJECT_BINARY_DIR}/cxx-runtime)
  file(MAKE_DIRECTORY ${cxx_runtime_folder})
  foreach(name libstdc++.so.6 libgcc_s.so.1)
    if(EXISTS ${cxx_runtime_source}/${name})
      file(CREATE_LINK ${cxx_runtime_source}/${name} ${cxx_runtime_folder}/${name} SYMBOLIC)
      list(APPEND cxx_runtime ${cxx_runtime_folder}/${name})
    endif()
  endforeach()
endif()
