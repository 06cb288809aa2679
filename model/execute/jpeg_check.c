#include "model/execute/jpeg_check.h"

#include "proto/core/embed.h"
#include "runtime/device/event_waiter.h"

#include <stdlib.h>

/* Small drawings with sharp coloured edges, and sides that no block divides. The build defines
 * JPEG_SAMPLES. */
#define SAMPLE(name)                                                                               \
    EMBED_FILE(jpeg_##name, JPEG_SAMPLES "/" #name ".jpg");                                        \
    extern const char jpeg_##name##_start[], jpeg_##name##_end[]
#define FILE_OF(name)                                                                              \
    { jpeg_##name##_start, jpeg_##name##_end - jpeg_##name##_start }
SAMPLE(420);
SAMPLE(422);
SAMPLE(444);
SAMPLE(gray);

/* The two inverse transforms round apart by a level. A bicubic filter may double that. */
enum { LEVELS_ALLOWED = 1, LEVELS_ALLOWED_ONCE_RESIZED = 2 };

struct sample {
    struct slice file;
    struct picture_request request;
    struct tensor expected, found, on_device, scratch;
    struct gpu_picture picture;
};

static enum status decode_on_cpu(struct sample *sample, struct error *error) {
    const struct picture_request *request = &sample->request;
    struct decode_request file = {(const uint8_t *)sample->file.data, sample->file.size,
                                  request->max_pixels, request->allocator};
    struct decoded_image decoded = {0};
    struct image_map map;
    enum status status = decode_image(&file, &decoded, error);
    sample->expected = decoded.image;
    return status == ST_OK ? picture_prepare(request, &sample->expected, &map, error) : status;
}

static enum status queue_on_gpu(const struct hardware_jpeg *hardware, struct sample *sample,
                                struct error *error) {
    struct gpu_picture *picture = &sample->picture;
    struct tensor *found = &sample->found;
    struct image_map map;
    if (!jpeg_read_baseline(sample->file, &picture->jpeg))
        return FAIL(error, ST_INTERNAL, "this libjpeg does not read the samples");
    TRY(gpu_picture_plan(picture, &sample->request, found, &map, error));
    TRY(tensor_allocate(found, sample->request.allocator, error));
    size_t bytes = tensor_bytes(found);
    sample->on_device = (struct tensor){DT_UINT8, 2, .shape = {1, (int64_t)bytes}};
    TRY(tensor_allocate(&sample->on_device, hardware->device->memory, error));
    return hardware_jpeg_decode(hardware, &picture, &sample->on_device, &sample->scratch, error);
}

static enum status compare(const struct sample *sample, struct error *error) {
    const uint8_t *expected = sample->expected.data;
    const uint8_t *found = sample->found.data;
    int allowed = sample->request.fit.resize ? LEVELS_ALLOWED_ONCE_RESIZED : LEVELS_ALLOWED;
    int most = 0;
    for (size_t i = 0; i < tensor_count(&sample->expected); i++)
        if (abs(found[i] - expected[i]) > most) most = abs(found[i] - expected[i]);
    if (most <= allowed) return ST_OK;
    return FAIL(error, ST_BAD_IMAGE, "its pixels are up to %d levels from libjpeg's", most);
}

/* As many are under way together as when serving, since one might disturb another. */
static enum status check_together(const struct hardware_jpeg *hardware,
                                  struct sample samples[MAX_IN_FLIGHT], struct error *error) {
    enum status status = ST_OK;
    for (int i = 0; i < MAX_IN_FLIGHT; i++) TRY(decode_on_cpu(&samples[i], error));
    for (int i = 0; status == ST_OK && i < MAX_IN_FLIGHT; i++)
        status = queue_on_gpu(hardware, &samples[i], error);
    TRY(staging_drain(hardware->staging, error));
    for (struct sample *sample = samples; status == ST_OK && sample < samples + MAX_IN_FLIGHT;
         sample++) {
        struct rows row = {&sample->found.data, 1, tensor_bytes(&sample->found)};
        TRY(staging_download(hardware->staging, row, sample->on_device.data, error));
        TRY(staging_drain(hardware->staging, error));
        status = compare(sample, error);
    }
    return status;
}

static void sample_dispose(struct sample *sample) {
    tensor_free(&sample->expected);
    tensor_free(&sample->found);
    tensor_free(&sample->on_device);
    tensor_free(&sample->scratch);
    gpu_picture_dispose(&sample->picture);
}

enum status jpeg_check(const struct hardware_jpeg *hardware, struct allocator *allocator,
                       struct error *error) {
    const struct slice files[] = {FILE_OF(420), FILE_OF(422), FILE_OF(444), FILE_OF(gray)};
    const struct picture_request requests[] = {
        {.orientation = 1, .channels = 3},
        {{RESIZE_LETTERBOX, 40, 40, .fill = 114}, .orientation = 6, .channels = 1},
        {{RESIZE_CROP, 30, 30, .filter = FILTER_BICUBIC}, .orientation = 3, .channels = 3}};
    enum status status = ST_OK;
    for (int next = 0; status == ST_OK && next < LENGTH(files) * LENGTH(requests);) {
        struct sample samples[MAX_IN_FLIGHT];
        for (int i = 0; i < MAX_IN_FLIGHT; i++, next++) {
            samples[i] = (struct sample){files[next % LENGTH(files)],
                                         requests[next / LENGTH(files) % LENGTH(requests)]};
            samples[i].request.max_pixels = INT32_MAX;
            samples[i].request.allocator = allocator;
        }
        status = check_together(hardware, samples, error);
        for (int i = 0; i < MAX_IN_FLIGHT; i++) sample_dispose(&samples[i]);
    }
    return status;
}
