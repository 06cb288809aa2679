file(GLOB kernel_sources CONFIGURE_DEPENDS *.c)
add_library(kernels STATIC ${kernel_sources})
target_link_libraries(kernels PUBLIC common)

# Compiles simd/ once more, for one instruction set. Only code that is reached after a check of
# the processor gets these flags.
function(add_tier name)
  file(GLOB sources CONFIGURE_DEPENDS simd/*.c)
  add_library(kernels_${name} OBJECT ${sources})
  target_link_libraries(kernels_${name} PRIVATE common)
  target_compile_definitions(kernels_${name} PRIVATE TIER_SUFFIX=${name} TIER_IS_${name})
  # Only vec_fma fuses, so that a value rounds alike on every path that can compute it.
  target_compile_options(kernels_${name} PRIVATE -ffp-contract=off ${ARGN})
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
  set_property(TARGET kernels APPEND PROPERTY TIERS ${name})
endfunction()

if(SACCADE_SANITIZE MATCHES fuzzer)
  # The readers of graphs link the kernels, and run none.
  add_compile_definitions(KEEP_LOOPS)
  add_compile_options(-O0 -fno-sanitize=all)
elseif(SACCADE_SANITIZE)
  set_source_files_properties(simd/winograd.c simd/depthwise.c simd/direct.c simd/attention.c
    simd/norms.c simd/strassen.c PROPERTIES COMPILE_DEFINITIONS KEEP_LOOPS)
endif()

add_tier(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_tier(avx2 -mavx2 -mfma)
  add_tier(avx512 -mavx512f -mfma)
  if(SACCADE_SANITIZE MATCHES "address" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
    # GCC 12 makes 64-byte aligned stores into ASan's fake stack frames, which it aligns to 32.
    target_compile_options(kernels_avx512 PRIVATE --param=asan-use-after-return=0)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_tier(neon)
endif()
