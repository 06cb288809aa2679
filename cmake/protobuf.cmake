# add_protobuf_library(TARGET SCHEMA) makes a static library of the C that protobuf-c generates from
# NAME.proto. Its users include "NAME.pb-c.h". A kit holds that C, since its node has no generator.
function(add_protobuf_library target schema)
  cmake_path(GET schema STEM name)
  if(SACCADE_KIT)
    set(folder ${SACCADE_KIT}/protobuf)
  else()
    cmake_path(GET schema PARENT_PATH schema_folder)
    set(folder ${PROJECT_BINARY_DIR}/protobuf)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${folder}/${name}.pb-c.c ${folder}/${name}.pb-c.h
      COMMAND ${PROTOC_C} --proto_path=${schema_folder} --c_out=${folder} ${schema}
      DEPENDS ${schema} VERBATIM)
  endif()
  add_library(${target} STATIC ${folder}/${name}.pb-c.c)
  target_include_directories(${target} SYSTEM PUBLIC ${folder})
  target_link_libraries(${target} PUBLIC PkgConfig::PROTOBUF_C)
endfunction()
