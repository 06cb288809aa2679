# Runs at cmake --install, with the variables that Install.cmake sets. file(INSTALL) obeys DESTDIR.
cmake_policy(VERSION 3.22)
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
string(REGEX REPLACE "/$" "" prefix "${prefix}")
set(home "${prefix}/lib/saccade")
set(doc "${prefix}/share/doc/saccade")
set(staged_home "$ENV{DESTDIR}${home}")
set(staged_doc "$ENV{DESTDIR}${doc}")

# Macros, since file(INSTALL) adds to the manifest of the scope that calls it.
macro(install_to folder)
  file(INSTALL ${ARGN} DESTINATION "${prefix}/${folder}" MESSAGE_NEVER)
endmacro()

function(shorten_run_paths run_path)
  foreach(name ${ARGN})
    file(RPATH_SET FILE "${staged_home}/${name}" NEW_RPATH "${run_path}")
  endforeach()
endfunction()

# The units name /usr/bin/saccade.
macro(install_units from folder)
  string(REPLACE "%" "%%" program "${prefix}/bin/saccade")
  if(program MATCHES " ")
    set(program "\"${program}\"")
  endif()
  file(GLOB units "${from}/*.service" "${from}/*.socket")
  foreach(unit ${units})
    install_to(${folder} "${unit}")
    cmake_path(GET unit FILENAME name)
    file(READ "${unit}" text)
    string(REPLACE "/usr/bin/saccade" "${program}" text "${text}")
    file(WRITE "$ENV{DESTDIR}${prefix}/${folder}/${name}" "${text}")
  endforeach()
endmacro()

message(STATUS "Installing into $ENV{DESTDIR}${prefix}, as carry-${carry}")

# An earlier version's modules and libraries must not be found, and a daemon that still runs must
# not have its files written over.
file(GLOB earlier "${staged_home}/libsaccade_*.so")
file(REMOVE_RECURSE ${earlier} "${staged_home}/saccade" "${staged_home}/torch" "${staged_home}/system"
  "${staged_doc}/carried" "${staged_doc}/carried.txt")

# The daemon looks for its modules beside its real file, so the command is a link.
foreach(name ${torch_files} ${other_files})
  install_to(lib/saccade "${build}/${name}" USE_SOURCE_PERMISSIONS)
endforeach()
file(CHMOD_RECURSE "${staged_home}" FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
file(CHMOD "${staged_home}/saccade" PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install_to(bin)
file(CREATE_LINK ../lib/saccade/saccade "$ENV{DESTDIR}${prefix}/bin/saccade" SYMBOLIC)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${prefix}/bin/saccade")

install_to(share/man/man1 "${build}/saccade.1")
install_to(share/bash-completion/completions "${build}/saccade.bash" RENAME saccade)
install_to(share/doc/saccade "${source}/LICENSE" "${source}/README.md"
  "${source}/CHANGELOG.md" "${source}/docs")
# The manual links to these.
file(GLOB recipes RELATIVE "${source}" "${source}/deploy/README.md" "${source}/deploy/*/README.md")
foreach(recipe ${recipes})
  cmake_path(GET recipe PARENT_PATH recipe_folder)
  install_to(share/doc/saccade/${recipe_folder} "${source}/${recipe}")
endforeach()
install_to(share/doc/saccade "${source}/model/builtin/NOTICE" RENAME NOTICE.superpoint-slim)

install_units("${source}/deploy/systemd" lib/systemd/system)
if(prefix STREQUAL /usr)
  install_units("${source}/deploy/systemd/user" lib/systemd/user)
else() # which systemd searches under both /usr/local and ~/.local
  install_units("${source}/deploy/systemd/user" share/systemd/user)
endif()
file(GLOB examples "${source}/deploy/systemd/*.env" "${source}/deploy/slurm")
install_to(share/saccade ${examples} USE_SOURCE_PERMISSIONS)

if(carry STREQUAL none)
  set(carry ${least_carry})
endif()
if(fetched_files OR NOT carry STREQUAL none)
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CMAKE_COMMAND} -E env "CC=${compiler}"
    "${source}/scripts/carry.sh" ${carry} "${torch_lib}" "${staged_home}" "${staged_doc}"
    "${fetched_codecs}")
  file(GLOB_RECURSE carried RELATIVE "$ENV{DESTDIR}/"
    "${staged_home}/torch/*" "${staged_home}/system/*" "${staged_doc}/carried/*" "${staged_doc}/carried.txt")
  list(TRANSFORM carried PREPEND /)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${carried})
endif()
if(carry MATCHES "^(libtorch|all)$")
  shorten_run_paths("${torch_run_path}" ${torch_files})
endif()
if(carry STREQUAL all)
  shorten_run_paths("${other_run_path}" ${other_files})
else()
  shorten_run_paths("${other_run_path}" ${fetched_files})
endif()
