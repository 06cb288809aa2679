/* The simulated nvJPEG: the calls that saccade makes, with version 13's names and numbers. */
#ifndef SACCADE_TESTS_NVJPEG_H
#define SACCADE_TESTS_NVJPEG_H

#include <cuda_runtime_api.h>

#pragma GCC visibility push(default)

typedef enum {
    NVJPEG_STATUS_SUCCESS = 0,
    NVJPEG_STATUS_BAD_JPEG = 3,
    NVJPEG_STATUS_ARCH_MISMATCH = 7,
} nvjpegStatus_t;

typedef enum { NVJPEG_BACKEND_HARDWARE = 3 } nvjpegBackend_t;
typedef enum { NVJPEG_OUTPUT_RGBI = 5 } nvjpegOutputFormat_t;
enum { NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION = 32 };

typedef struct nvjpegHandle *nvjpegHandle_t;
typedef struct nvjpegJpegState *nvjpegJpegState_t;
typedef struct nvjpegJpegStream *nvjpegJpegStream_t;

typedef struct {
    unsigned char *channel[4];
    size_t pitch[4];
} nvjpegImage_t;

nvjpegStatus_t nvjpegCreateEx(nvjpegBackend_t backend, void *device_allocator,
                              void *pinned_allocator, unsigned flags, nvjpegHandle_t *handle);
nvjpegStatus_t nvjpegDestroy(nvjpegHandle_t handle);
nvjpegStatus_t nvjpegJpegStateCreate(nvjpegHandle_t handle, nvjpegJpegState_t *state);
nvjpegStatus_t nvjpegJpegStateDestroy(nvjpegJpegState_t state);
nvjpegStatus_t nvjpegJpegStreamCreate(nvjpegHandle_t handle, nvjpegJpegStream_t *header);
nvjpegStatus_t nvjpegJpegStreamDestroy(nvjpegJpegStream_t header);
nvjpegStatus_t nvjpegJpegStreamParseHeader(nvjpegHandle_t handle, const unsigned char *file,
                                           size_t bytes, nvjpegJpegStream_t header);
nvjpegStatus_t nvjpegJpegStreamGetFrameDimensions(nvjpegJpegStream_t header, unsigned *width,
                                                  unsigned *height);
nvjpegStatus_t nvjpegDecodeBatchedSupported(nvjpegHandle_t handle, nvjpegJpegStream_t header,
                                            int *objection);
nvjpegStatus_t nvjpegDecodeBatchedInitialize(nvjpegHandle_t handle, nvjpegJpegState_t state,
                                             int count, int threads, nvjpegOutputFormat_t format);
nvjpegStatus_t nvjpegDecodeBatched(nvjpegHandle_t handle, nvjpegJpegState_t state,
                                   const unsigned char *const *files, const size_t *lengths,
                                   nvjpegImage_t *images, cudaStream_t stream);

#pragma GCC visibility pop

#endif
