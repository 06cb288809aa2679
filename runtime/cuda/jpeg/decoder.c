/* nvJPEG's hardware back end behind runtime/device/jpeg_decoder.h. */
#include "runtime/device/event_waiter.h"
#include "runtime/device/jpeg_decoder.h"
#include "runtime/os/module.h"

#include <nvjpeg.h>
#include <stdlib.h>

struct jpeg_decoder {
    nvjpegHandle_t handle;
    nvjpegJpegStream_t header;
    /* A state holds its batch's files and surfaces until the stream has passed that batch. */
    nvjpegJpegState_t states[MAX_IN_FLIGHT];
    int next_state;
};

/* A failure may also stay behind as the thread's last error, where libtorch would find it. */
static enum status check(nvjpegStatus_t code, struct error *error) {
    if (code == NVJPEG_STATUS_SUCCESS) return ST_OK;
    cudaGetLastError();
    if (code == NVJPEG_STATUS_ARCH_MISMATCH)
        return FAIL(error, ST_BAD_IMAGE, "the card has no JPEG decoder");
    return FAIL(error, ST_BAD_IMAGE, "nvJPEG failed with status %d", (int)code);
}

static void close_decoder(struct jpeg_decoder *decoder) {
    for (int i = 0; i < MAX_IN_FLIGHT; i++)
        if (decoder->states[i]) nvjpegJpegStateDestroy(decoder->states[i]);
    if (decoder->header) nvjpegJpegStreamDestroy(decoder->header);
    if (decoder->handle) nvjpegDestroy(decoder->handle);
    free(decoder);
}

static enum status take_resources(struct jpeg_decoder *decoder, struct error *error) {
    /* Without that flag it repeats chroma samples, and is up to 79 levels from libjpeg. */
    TRY(check(nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, NULL, NULL,
                             NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, &decoder->handle),
              error));
    TRY(check(nvjpegJpegStreamCreate(decoder->handle, &decoder->header), error));
    for (int i = 0; i < MAX_IN_FLIGHT; i++)
        TRY(check(nvjpegJpegStateCreate(decoder->handle, &decoder->states[i]), error));
    return ST_OK;
}

static enum status open_decoder(struct jpeg_decoder **opened, struct error *error) {
    struct jpeg_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder) return FAIL_MEMORY(error);
    enum status status = take_resources(decoder, error);
    if (status == ST_OK)
        *opened = decoder;
    else
        close_decoder(decoder);
    return status;
}

static enum status check_supported(const struct jpeg_decoder *decoder, const struct jpeg_task *task,
                                   struct error *error) {
    int objection = 1;
    TRY(check(
        nvjpegJpegStreamParseHeader(decoder->handle, task->file, task->file_bytes, decoder->header),
        error));
    TRY(check(nvjpegDecodeBatchedSupported(decoder->handle, decoder->header, &objection), error));
    return objection ? FAIL(error, ST_BAD_IMAGE, "the card's JPEG decoder does not take the file")
                     : ST_OK;
}

struct arguments {
    const unsigned char **files;
    size_t *lengths;
    nvjpegImage_t *images;
};

static enum status submit(struct jpeg_decoder *decoder, void *stream, const struct jpeg_task *tasks,
                          int count, struct arguments lists, struct error *error) {
    for (int i = 0; i < count; i++) {
        TRY(check_supported(decoder, &tasks[i], error));
        lists.files[i] = tasks[i].file;
        lists.lengths[i] = tasks[i].file_bytes;
        lists.images[i] = (nvjpegImage_t){{tasks[i].pixels}, {(size_t)tasks[i].width * 3}};
    }
    nvjpegJpegState_t state = decoder->states[decoder->next_state];
    decoder->next_state = (decoder->next_state + 1) % MAX_IN_FLIGHT;
    /* Its own luma is up to 3 levels from Pillow's gray, so gray is made from RGB too. */
    TRY(check(nvjpegDecodeBatchedInitialize(decoder->handle, state, count, 1, NVJPEG_OUTPUT_RGBI),
              error));
    return check(nvjpegDecodeBatched(decoder->handle, state, lists.files, lists.lengths,
                                     lists.images, stream),
                 error);
}

static enum status decode(struct jpeg_decoder *decoder, void *stream, const struct jpeg_task *tasks,
                          int count, struct error *error) {
    struct arguments lists = {malloc(count * sizeof *lists.files),
                              malloc(count * sizeof *lists.lengths),
                              malloc(count * sizeof *lists.images)};
    enum status status = lists.files && lists.lengths && lists.images
                             ? submit(decoder, stream, tasks, count, lists, error)
                             : FAIL(error, ST_BAD_IMAGE, "there is no memory for nvJPEG's lists");
    free(lists.files);
    free(lists.lengths);
    free(lists.images);
    return status;
}

MODULE_EXPORT const struct jpeg_driver saccade_nvjpeg = {open_decoder, decode, close_decoder};
