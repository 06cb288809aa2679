# One libFuzzer program for each C file. Only the fuzz preset can link them; the others define them
# too, so that clang-tidy finds how they are compiled.
add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS fuzz_sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE proto)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
target_link_libraries(fuzz_export PRIVATE graph)
target_link_libraries(fuzz_onnx PRIVATE graph)

# It stands in for the rest of the server, whose kernels are slow to build so.
file(GLOB transport_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/server/http/*.c
  ${PROJECT_SOURCE_DIR}/server/routes/grpc/*.c)
list(FILTER transport_sources EXCLUDE REGEX "/(certificate|connection_limits|listeners?)\\.c$")
foreach(name request/request request/backlog request/held_body request/offload monitoring/exchange)
  list(APPEND transport_sources ${PROJECT_SOURCE_DIR}/server/${name}.c)
endforeach()
target_sources(fuzz_transports PRIVATE ${transport_sources})
target_link_libraries(fuzz_transports PRIVATE PkgConfig::UV)
