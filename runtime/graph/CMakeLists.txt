file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(graph STATIC ${sources})
add_protobuf_library(onnx_schema ${ONNX_SCHEMA})
target_link_libraries(graph PRIVATE onnx_schema)
target_link_libraries(graph PUBLIC proto kernels xxhash_headers)
# The shim's exceptions pass through this code: arena.h says why that is safe.
target_compile_options(graph PRIVATE -fexceptions)
