/* Lets AddressSanitizer see which parts of an allocator's own blocks are handed out. */
#ifndef SACCADE_RUNTIME_MEMORY_POISON_H
#define SACCADE_RUNTIME_MEMORY_POISON_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

#endif
