/* nvJPEG's hardware back end behind runtime/device/jpeg_decoder.h. */
#include "runtime/device/event_waiter.h"
#include "runtime/device/jpeg_decoder.h"
#include "runtime/os/module.h"

#include <nvjpeg.h>
#include <stdlib.h>

/* All that one batch uses until the stream has passed it. Even the handle is its own, since the
 * engine keeps no order with the stream, and which object owns its surfaces is not documented. */
struct engine_slot {
    nvjpegHandle_t handle;
    nvjpegJpegState_t state;
    nvjpegJpegStream_t header;
};

struct jpeg_decoder {
    struct engine_slot slots[MAX_IN_FLIGHT];
    int next;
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
    for (struct engine_slot *slot = decoder->slots; slot < decoder->slots + MAX_IN_FLIGHT; slot++) {
        if (slot->state) nvjpegJpegStateDestroy(slot->state);
        if (slot->header) nvjpegJpegStreamDestroy(slot->header);
        if (slot->handle) nvjpegDestroy(slot->handle);
    }
    free(decoder);
}

static enum status open_slot(struct engine_slot *slot, struct error *error) {
    /* Without that flag it repeats chroma samples, and is up to 79 levels from libjpeg. */
    TRY(check(nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, NULL, NULL,
                             NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, &slot->handle),
              error));
    TRY(check(nvjpegJpegStreamCreate(slot->handle, &slot->header), error));
    return check(nvjpegJpegStateCreate(slot->handle, &slot->state), error);
}

static enum status open_decoder(struct jpeg_decoder **opened, struct error *error) {
    struct jpeg_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder) return FAIL_MEMORY(error);
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < MAX_IN_FLIGHT; i++)
        status = open_slot(&decoder->slots[i], error);
    if (status == ST_OK)
        *opened = decoder;
    else
        close_decoder(decoder);
    return status;
}

/* nvJPEG writes by its own reading of the header, into memory that was sized by ours. */
static enum status check_supported(const struct engine_slot *slot, const struct jpeg_task *task,
                                   struct error *error) {
    int objection = 1;
    unsigned width = 0;
    unsigned height = 0;
    TRY(check(nvjpegJpegStreamParseHeader(slot->handle, task->file, task->file_bytes, slot->header),
              error));
    TRY(check(nvjpegJpegStreamGetFrameDimensions(slot->header, &width, &height), error));
    TRY(check(nvjpegDecodeBatchedSupported(slot->handle, slot->header, &objection), error));
    if (!objection && width == (unsigned)task->width && height == (unsigned)task->height)
        return ST_OK;
    return FAIL(error, ST_BAD_IMAGE, "the card's JPEG decoder does not take the file");
}

struct arguments {
    const unsigned char **files;
    size_t *lengths;
    nvjpegImage_t *images;
};

static enum status submit(struct jpeg_decoder *decoder, void *stream, const struct jpeg_task *tasks,
                          int count, struct arguments lists, struct error *error) {
    const struct engine_slot *slot = &decoder->slots[decoder->next];
    for (int i = 0; i < count; i++) {
        TRY(check_supported(slot, &tasks[i], error));
        lists.files[i] = tasks[i].file;
        lists.lengths[i] = tasks[i].file_bytes;
        lists.images[i] = (nvjpegImage_t){{tasks[i].pixels}, {(size_t)tasks[i].width * 3}};
    }
    decoder->next = (decoder->next + 1) % MAX_IN_FLIGHT;
    /* Its own luma is up to 3 levels from Pillow's gray, so gray is made from RGB too. */
    TRY(check(
        nvjpegDecodeBatchedInitialize(slot->handle, slot->state, count, 1, NVJPEG_OUTPUT_RGBI),
        error));
    return check(nvjpegDecodeBatched(slot->handle, slot->state, lists.files, lists.lengths,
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
