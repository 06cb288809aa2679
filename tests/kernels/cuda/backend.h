/* Where the checker's kernels run: emulator/runtime.c, or backend_cuda.c. A failure exits. */
#ifndef SACCADE_TESTS_KERNELS_CUDA_BACKEND_H
#define SACCADE_TESTS_KERNELS_CUDA_BACKEND_H

#include <stddef.h>

/* Makes GPU 0 current, and returns a stream on it. */
void *backend_open(void);

/* What a buffer needs at each end to show a stray write, where there are no guard pages. */
extern const size_t backend_margin_bytes;

/* It is aligned as far as its size is, up to 256. */
void *backend_allocate(size_t bytes);
void backend_free(void *memory);

/* Both wait for the stream. */
void backend_upload(void *to, const void *from, size_t bytes);
void backend_download(void *to, const void *from, size_t bytes);

#endif
