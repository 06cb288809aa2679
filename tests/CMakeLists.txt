include(kernels/Checker.cmake)

# Only make test installs Check.
if(PKG_CONFIG_FOUND)
  pkg_check_modules(CHECK QUIET IMPORTED_TARGET check)
endif()
if(CHECK_FOUND)
  file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.c)
  add_executable(unit_tests ${unit_sources})
  target_link_libraries(unit_tests PRIVATE server PkgConfig::CHECK)
endif()

add_subdirectory(cuda_sim)
add_subdirectory(fuzz)
add_subdirectory(kernels/cuda)

add_executable(load_generator bench/gpu/load_generator.c)
target_link_libraries(load_generator PRIVATE common Threads::Threads)

# For clang-tidy. The test that runs it compiles it against an installation.
add_library(mkl_probe OBJECT deploy/mkl_probe.c)
target_link_libraries(mkl_probe PRIVATE common)
