# The man page and bash completion, from the tables of commands and settings.
add_executable(write_manual server/cli/manual/main.c)
target_link_libraries(write_manual PRIVATE server)
foreach(name saccade.1 saccade.bash)
  set(template ${PROJECT_SOURCE_DIR}/server/cli/manual/${name}.in)
  add_custom_command(OUTPUT ${name} DEPENDS write_manual ${template}
    COMMAND write_manual < ${template} > ${name})
endforeach()
add_custom_target(manual DEPENDS saccade.1 saccade.bash)
if(NOT SACCADE_SANITIZE)
  add_dependencies(saccade manual)
else()
  set_target_properties(write_manual PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
