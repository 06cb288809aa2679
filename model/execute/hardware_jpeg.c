#include "model/execute/hardware_jpeg.h"

#include "model/repository/manifest.h"
#include "runtime/cpu/counting.h"
#include "runtime/os/module.h"

#include <stdlib.h>
#include <string.h>

enum { DEVICE_ALIGNMENT = 256 };

/* Where one picture's parts lie in the scratch. All footprints come first, to cross in one copy. */
struct offsets {
    size_t footprints[2], pixels, halfway;
};

struct scratch_layout {
    struct offsets offsets[BATCH_MAX_ITEMS];
    size_t footprint_bytes, bytes;
};

enum status hardware_jpeg_open(struct hardware_jpeg *hardware, struct device *device,
                               struct staging *staging, struct error *error) {
    const void *driver;
    if (!device->kernels) return FAIL(error, ST_BAD_SETTING, "%s", device->why_no_kernels.message);
    if (!module_exists(JPEG_MODULE)) return FAIL(error, ST_BAD_SETTING, "this build has no nvJPEG");
    TRY(module_open(JPEG_MODULE, "saccade_nvjpeg", &driver, error));
    *hardware = (struct hardware_jpeg){driver, .device = device, .staging = staging};
    return hardware->driver->open(&hardware->decoder, error);
}

void hardware_jpeg_close(struct hardware_jpeg *hardware) {
    if (hardware->decoder) hardware->driver->close(hardware->decoder);
    hardware->decoder = NULL;
}

static size_t take(struct scratch_layout *layout, size_t bytes) {
    size_t offset = layout->bytes;
    layout->bytes += round_up(bytes, DEVICE_ALIGNMENT);
    return offset;
}

static void lay_out(struct gpu_picture *const *pictures, int count, struct scratch_layout *layout) {
    layout->bytes = 0;
    for (int i = 0; i < count; i++)
        for (int pass = 0; pictures[i] && pass < pictures[i]->pass_count; pass++)
            layout->offsets[i].footprints[pass] = take(layout, pictures[i]->footprints[pass].size);
    layout->footprint_bytes = layout->bytes;
    for (int i = 0; i < count; i++) {
        const struct gpu_picture *picture = pictures[i];
        if (!picture) continue;
        const struct gpu_image_pass *first = picture->passes;
        size_t halfway_bytes =
            picture->pass_count > 1 ? (size_t)first->width * first->height * first->channels : 0;
        layout->offsets[i].pixels =
            take(layout, (size_t)picture->jpeg.width * picture->jpeg.height * 3);
        layout->offsets[i].halfway = take(layout, halfway_bytes);
    }
}

static enum status upload_footprints(struct staging *staging, struct gpu_picture *const *pictures,
                                     int count, const struct scratch_layout *layout, void *to,
                                     struct error *error) {
    if (!layout->footprint_bytes) return ST_OK;
    void *all = malloc(layout->footprint_bytes);
    if (!all) return FAIL_MEMORY(error);
    for (int i = 0; i < count; i++)
        for (int pass = 0; pictures[i] && pass < pictures[i]->pass_count; pass++) {
            const struct buffer *own = &pictures[i]->footprints[pass];
            if (own->size)
                memcpy((char *)all + layout->offsets[i].footprints[pass], own->data, own->size);
        }
    enum status status =
        staging_upload(staging, to, (struct rows){&all, 1, layout->footprint_bytes}, error);
    free(all);
    return status;
}

static enum status run_passes(const struct device *device, const struct gpu_picture *picture,
                              const struct offsets *offsets, uint8_t *scratch, uint8_t *row,
                              struct error *error) {
    for (int i = 0; i < picture->pass_count; i++) {
        struct gpu_image_pass pass = picture->passes[i];
        pass.source =
            scratch + (i == 0 ? offsets->pixels + picture->source_offset : offsets->halfway);
        pass.footprints = picture->footprints[i].size ? scratch + offsets->footprints[i] : NULL;
        pass.target = i + 1 < picture->pass_count ? scratch + offsets->halfway : row;
        TRY(device->kernels->image_pass(device->streams[STREAM_IN], &pass, error));
    }
    return ST_OK;
}

enum status hardware_jpeg_decode(const struct hardware_jpeg *hardware,
                                 struct gpu_picture *const *pictures, const struct tensor *batch,
                                 struct tensor *scratch, struct error *error) {
    const struct device *device = hardware->device;
    int count = (int)batch->shape[0];
    struct scratch_layout layout;
    lay_out(pictures, count, &layout);
    if (!layout.bytes) return ST_OK;
    *scratch = (struct tensor){DT_UINT8, 1, .shape = {(int64_t)layout.bytes}};
    if (tensor_allocate(scratch, device->memory, error) != ST_OK)
        return FAIL(error, ST_BAD_IMAGE, "the GPU has no memory for the image as sent");
    uint8_t *memory = scratch->data;
    TRY(upload_footprints(hardware->staging, pictures, count, &layout, memory, error));

    struct jpeg_task tasks[BATCH_MAX_ITEMS];
    int task_count = 0;
    for (int i = 0; i < count; i++) {
        if (!pictures[i]) continue;
        const struct baseline_jpeg *jpeg = &pictures[i]->jpeg;
        tasks[task_count++] =
            (struct jpeg_task){(const uint8_t *)jpeg->file.data, jpeg->file.size, jpeg->width,
                               jpeg->height, memory + layout.offsets[i].pixels};
    }
    TRY(hardware->driver->decode(hardware->decoder, device->streams[STREAM_IN], tasks, task_count,
                                 error));
    for (int i = 0; i < count; i++)
        if (pictures[i])
            TRY(run_passes(device, pictures[i], &layout.offsets[i], memory,
                           tensor_row(batch, i).data, error));
    return ST_OK;
}
