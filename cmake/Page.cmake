# Compiles every file of server/page into the daemon, as the table of server/routes/native/page_files.h.
set(page_folder ${PROJECT_SOURCE_DIR}/server/page)
file(GLOB page_names CONFIGURE_DEPENDS RELATIVE ${page_folder} ${page_folder}/*)
list(FILTER page_names INCLUDE REGEX "^[A-Za-z0-9][A-Za-z0-9_.-]*$") # not an editor's leavings

set(page_bytes "")
set(page_rows "")
foreach(name ${page_names})
  string(MAKE_C_IDENTIFIER page_${name} symbol)
  string(APPEND page_bytes "EMBED_FILE(${symbol}, \"${page_folder}/${name}\");\n"
                           "extern const char ${symbol}_start[], ${symbol}_end[];\n")
  string(APPEND page_rows "    {\"${name}\", ${symbol}_start, ${symbol}_end},\n")
endforeach()

set(page_source ${PROJECT_BINARY_DIR}/page_files.c)
file(CONFIGURE OUTPUT ${page_source} @ONLY CONTENT [[
/* Written by cmake/Page.cmake. */
#include "proto/core/embed.h"
#include "server/routes/native/page_files.h"

@page_bytes@
const struct page_file page_files[] = {
@page_rows@    {0},
};
]])
list(TRANSFORM page_names PREPEND ${page_folder}/ OUTPUT_VARIABLE page_paths)
set_source_files_properties(${page_source} PROPERTIES OBJECT_DEPENDS "${page_paths}")
target_sources(server PRIVATE ${page_source})
