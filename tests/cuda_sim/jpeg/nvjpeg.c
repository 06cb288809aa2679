/* The simulated hardware decoder. It is libjpeg, with the faults that were seen on an H200:
 *   - from where a scan is cut or damaged, it silently gives the pixels of the image before;
 *   - it takes a file that is stored as RGB for YCbCr;
 *   - without the flag, it repeats chroma samples.
 * It also refuses any file of REFUSED_WIDTH, as a card may refuse what saccade expects it to take.
 */
#include "tests/cuda_sim/sim.h"

#include <nvjpeg.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

enum { REFUSED_WIDTH = 111, WRONG_LEVELS = 5 };

struct nvjpegHandle {
    bool interpolates;
};

/* The thread's GPU's, which is never cleared. */
static _Thread_local unsigned char *surface;
static _Thread_local size_t surface_bytes;

struct nvjpegJpegState {
    int count;
    cudaStream_t stream;
    unsigned long last_task;
};

struct nvjpegJpegStream {
    bool is_supported;
    unsigned width, height;
};

struct reader {
    struct jpeg_decompress_struct jpeg; /* first, since callbacks get only this */
    struct jpeg_error_mgr errors;
    jmp_buf stop;
};

static void stop(j_common_ptr jpeg) {
    longjmp(((struct reader *)jpeg)->stop, 1);
}

static void stop_at_warning(j_common_ptr jpeg, int level) {
    if (level < 0) stop(jpeg);
}

static bool has_mode(const char *mode) {
    const char *chosen = getenv("SIM_JPEG");
    return chosen && strcmp(chosen, mode) == 0;
}

static void read_rows(struct jpeg_decompress_struct *jpeg, nvjpegHandle_t handle) {
    size_t row_bytes = (size_t)jpeg->image_width * 3;
    size_t bytes = row_bytes * jpeg->image_height;
    if (bytes > surface_bytes) {
        unsigned char *larger = realloc(surface, bytes);
        if (!larger) abort();
        memset(larger + surface_bytes, 0, bytes - surface_bytes);
        surface = larger;
        surface_bytes = bytes;
    }
    if (jpeg->jpeg_color_space == JCS_RGB) jpeg->jpeg_color_space = JCS_YCbCr;
    jpeg->out_color_space = JCS_RGB;
    jpeg->do_fancy_upsampling = handle->interpolates;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = surface + jpeg->output_scanline * row_bytes;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
}

/* With a handle, it decodes onto the surface. The caller destroys the reader's jpeg. */
static void read_file(struct reader *reader, const unsigned char *file, size_t bytes,
                      nvjpegHandle_t handle) {
    reader->jpeg.err = jpeg_std_error(&reader->errors);
    reader->errors.error_exit = stop;
    reader->errors.emit_message = stop_at_warning;
    if (setjmp(reader->stop)) return;
    jpeg_create_decompress(&reader->jpeg);
    jpeg_mem_src(&reader->jpeg, file, bytes);
    jpeg_read_header(&reader->jpeg, TRUE);
    if (handle) read_rows(&reader->jpeg, handle);
}

static void *make(size_t bytes) {
    void *made = calloc(1, bytes);
    if (!made) abort();
    return made;
}

nvjpegStatus_t nvjpegCreateEx(nvjpegBackend_t backend, void *device_allocator,
                              void *pinned_allocator, unsigned flags, nvjpegHandle_t *handle) {
    (void)backend, (void)device_allocator, (void)pinned_allocator;
    if (has_mode("absent")) return NVJPEG_STATUS_ARCH_MISMATCH;
    *handle = make(sizeof **handle);
    (*handle)->interpolates = flags & NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDestroy(nvjpegHandle_t handle) {
    free(surface);
    surface = NULL;
    surface_bytes = 0;
    free(handle);
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStateCreate(nvjpegHandle_t handle, nvjpegJpegState_t *state) {
    (void)handle;
    *state = make(sizeof **state);
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStateDestroy(nvjpegJpegState_t state) {
    free(state);
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStreamCreate(nvjpegHandle_t handle, nvjpegJpegStream_t *header) {
    (void)handle;
    *header = make(sizeof **header);
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStreamDestroy(nvjpegJpegStream_t header) {
    free(header);
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStreamParseHeader(nvjpegHandle_t handle, const unsigned char *file,
                                           size_t bytes, nvjpegJpegStream_t header) {
    (void)handle;
    struct reader reader = {0};
    read_file(&reader, file, bytes, NULL);
    const struct jpeg_decompress_struct *jpeg = &reader.jpeg;
    header->width = jpeg->image_width;
    header->height = jpeg->image_height;
    bool has_image = jpeg->image_width > 0;
    header->is_supported =
        !jpeg->progressive_mode && jpeg->num_components != 4 && jpeg->image_width != REFUSED_WIDTH;
    jpeg_destroy_decompress(&reader.jpeg);
    return has_image ? NVJPEG_STATUS_SUCCESS : NVJPEG_STATUS_BAD_JPEG;
}

nvjpegStatus_t nvjpegJpegStreamGetFrameDimensions(nvjpegJpegStream_t header, unsigned *width,
                                                  unsigned *height) {
    *width = header->width;
    *height = header->height;
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeBatchedSupported(nvjpegHandle_t handle, nvjpegJpegStream_t header,
                                            int *objection) {
    (void)handle;
    *objection = !header->is_supported;
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeBatchedInitialize(nvjpegHandle_t handle, nvjpegJpegState_t state,
                                             int count, int threads, nvjpegOutputFormat_t format) {
    (void)handle, (void)threads, (void)format;
    if (state->stream && !sim_has_passed(state->stream, state->last_task))
        sim_mistake("a JPEG decoder's state was reused before its batch was done");
    state->count = count;
    return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeBatched(nvjpegHandle_t handle, nvjpegJpegState_t state,
                                   const unsigned char *const *files, const size_t *lengths,
                                   nvjpegImage_t *images, cudaStream_t stream) {
    for (int i = 0; i < state->count; i++) {
        struct reader reader = {0};
        read_file(&reader, files[i], lengths[i], handle);
        size_t row_bytes = (size_t)reader.jpeg.image_width * 3;
        size_t bytes = row_bytes * reader.jpeg.image_height;
        jpeg_destroy_decompress(&reader.jpeg);
        if (images[i].pitch[0] != row_bytes) sim_mistake("only dense images are simulated");
        sim_kernel_uses(stream, images[i].channel[0], bytes, true);
        unsigned char *pixels = memcpy(sim_host_address(images[i].channel[0]), surface, bytes);
        if (has_mode("wrong"))
            pixels[bytes / 2] += pixels[bytes / 2] < 128 ? WRONG_LEVELS : -WRONG_LEVELS;
        sim_note("jpeg");
    }
    state->stream = stream;
    state->last_task = sim_launch(stream, 1, 0);
    return NVJPEG_STATUS_SUCCESS;
}
