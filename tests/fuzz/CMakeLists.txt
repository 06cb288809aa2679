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
