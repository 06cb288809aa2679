file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(graph STATIC ${sources})
target_link_libraries(graph PUBLIC proto kernels xxhash_headers)
# The shim's exceptions pass through this code: arena.h says why that is safe.
target_compile_options(graph PRIVATE -fexceptions)
