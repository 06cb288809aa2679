#include "model/preprocess/image_file.h"

#include "model/preprocess/strips.h"
#include "model/pyramid.h"
#include "proto/image/sequence.h"

#include <stdlib.h>

static struct fit fit_of(const struct job *job) {
    struct fit fit = job->model->manifest.fit;
    fit.max_side = job->options.max_side;
    return fit;
}

static int applied_orientation(const struct job *job, int orientation) {
    return job->options.orient == ORIENT_STORED ? 1 : orientation;
}

struct picture_request image_file_request(struct job *job, const struct decoded_image *decoded,
                                          uint64_t max_pixels) {
    return (struct picture_request){.fit = fit_of(job),
                                    .orientation = applied_orientation(job, decoded->orientation),
                                    .full = decoded->full,
                                    .min_side = job->model->manifest.head->min_side,
                                    .max_pixels = max_pixels,
                                    .allocator = job->model->allocator,
                                    .scaled_from = decoded->scaled_from,
                                    .progress = job_progress(job)};
}

static int choose_divisor(const void *job, int width, int height, int orientation) {
    struct fit fit = fit_of(job);
    return fit_divisor(&fit,
                       picture_upright_size(width, height, applied_orientation(job, orientation)));
}

/* A file is decoded before it is known which input it is for, so this is 0 unless all agree. */
static int common_channels(const struct signature *signature) {
    if (signature->takes_other_keys || !signature->count) return 0;
    for (int i = 1; i < signature->count; i++)
        if (signature->ports[i].image_channels != signature->ports[0].image_channels) return 0;
    return signature->ports[0].image_channels;
}

/* A drawing and a pyramid need the pixels on the host, and the hardware cannot reduce an image. */
static bool may_decode_on_gpu(const struct job *job) {
    return job->model->placed.decodes_jpeg && atomic_load(&job->model->verified.is_done) &&
           !job->decodes_on_cpu && job->given_count <= 1 && job->options.format != RESULT_PNG &&
           job->options.decode == DECODE_FULL && !pyramid_is_wanted(job);
}

/* Otherwise the check runs beside the GPU. A model that keeps state must never see leaked pixels,
 * and a damaged frame must not take the place of a whole one in the queue. */
static bool must_check_first(const struct job *job) {
    return job->checks_first || job->model->facts.writes_its_state || *job->options.latest;
}

/* False if the CPU is to decode the file, or to say what is wrong with it. */
static bool leave_to_gpu(struct job *job, struct slice file, uint64_t max_pixels,
                         struct decoded_image *decoded) {
    struct baseline_jpeg jpeg;
    if (!may_decode_on_gpu(job) || !jpeg_read_baseline(file, &jpeg) ||
        (uint64_t)jpeg.width * jpeg.height > max_pixels)
        return false;
    bool is_checked = must_check_first(job);
    if (is_checked && !jpeg_scan_is_whole(jpeg.file)) {
        job->had_damaged_jpeg = true;
        return false;
    }
    if (!(job->gpu_picture = malloc(sizeof *job->gpu_picture))) return false;
    *job->gpu_picture =
        (struct gpu_picture){jpeg, buffer_take(&job->body), .is_unchecked = !is_checked,
                             .unfinished = is_checked ? 1 : 3};
    *decoded =
        (struct decoded_image){image_layout(DT_UINT8, jpeg.width, jpeg.height, 3), jpeg.orientation,
                               .frames = 1, .fills_file = jpeg.file.size == file.size};
    return true;
}

struct reading {
    struct job *job;
    uint64_t max_pixels;
    const struct decoded_image *decoded;
    int channels;
};

static enum status check_turned(const struct reading *reading, int width, int height,
                                int orientation, struct error *error) {
    struct job *job = reading->job;
    struct picture_request request = image_file_request(
        job, &(struct decoded_image){.orientation = orientation}, reading->max_pixels);
    struct picture_plan plan;
    TRY(picture_plan(&request, picture_upright_size(width, height, request.orientation), &plan,
                     error));
    const struct port *port = signature_main(&job->model->signature);
    if (!port || job->model->signature.count != 1 || job->model->signature.takes_other_keys)
        return ST_OK;
    struct engine_input input = {.spec = &port->spec,
                                 .is_image = true,
                                 .tensor =
                                     image_layout(DT_UINT8, plan.map.seen_width,
                                                  plan.map.seen_height, port->image_channels)};
    /* A model that takes no image at all is refused for that, once the file has been bound. */
    return port->takes_images ? port_check_shape(&input, error) : ST_OK;
}

/* Some decoders learn the orientation last, so the size must be of no use either way up. */
static enum status check_size(void *context, int width, int height, struct error *error) {
    const struct reading *reading = context;
    int orientation = reading->decoded->orientation;
    struct error first;
    struct error second;
    if (check_turned(reading, width, height, orientation, &first) == ST_OK ||
        check_turned(reading, width, height, orientation >= 5 ? 1 : 6, &second) == ST_OK)
        return job_reserve_pixels(reading->job, (uint64_t)width * height, error);
    *error = first;
    return error->status;
}

static enum status scale_in_strips(void *context, struct row_source rows,
                                   struct decoded_image *decoded, struct error *error) {
    const struct reading *reading = context;
    struct job *job = reading->job;
    if (!strips_suit(&decoded->image, &job->model->manifest.fit) ||
        job->options.format == RESULT_PNG)
        return ST_OK;
    struct picture_request request = image_file_request(job, decoded, reading->max_pixels);
    request.channels = reading->channels;
    job->decodes_in_strips = request.channels == 1 || request.channels == 3;
    return job->decodes_in_strips ? strips_scale(&request, rows, decoded, error) : ST_OK;
}

static enum status decode_on_cpu(struct job *job, struct slice file, uint64_t max_pixels,
                                 int channels, struct image_file *image) {
    struct reduction reduction = {choose_divisor, job, .gray = channels == 1};
    struct reading reading = {job, max_pixels, &image->decoded, channels};
    struct decode_use use = {check_size, scale_in_strips, &reading};
    struct decode_request request = {(const uint8_t *)file.data,
                                     file.size,
                                     max_pixels,
                                     job->model->allocator,
                                     job->options.decode == DECODE_REDUCED ? &reduction : NULL,
                                     .progress = job_progress(job),
                                     .channels = channels,
                                     .use = &use,
                                     .page = job->frame.page};
    enum status status = decode_image(&request, &image->decoded, &job->error);
    job->had_damaged_jpeg |= status == ST_BAD_IMAGE;
    if (job->frame.orientation) image->decoded.orientation = job->frame.orientation;
    if (status != ST_OK || !image->decoded.full.divisor || job->options.format != RESULT_PNG)
        return status;
    /* A drawing shows the same result as any other format, on the image as sent. */
    struct decoded_image whole;
    request.reduction = NULL;
    status = decode_image(&request, &whole, &job->error);
    image->whole = whole.image;
    return status;
}

/* Only a body of its own becomes a stream. Other protocols give one result for each file. */
static enum status count_images(struct job *job, struct slice file, struct decoded_image *decoded) {
    struct image_count count = image_sequence_count(file);
    int frames = count.images > count.views ? count.images : count.views;
    if (frames > decoded->frames) decoded->frames = frames;
    if (!job->keeps_outputs || !count.has_several) return ST_OK;
    return FAIL(
        &job->error, ST_BAD_IMAGE,
        "the file is %d images, one after another; send each as an item of its own, or send "
        "them to /infer, which gives a result for each",
        count.images);
}

enum status image_file_read(struct job *job, const char *name, struct slice file,
                            uint64_t max_pixels, struct image_file *image) {
    const struct signature *signature = &job->model->signature;
    const struct port *port = *name ? signature_find(signature, name) : NULL;
    if (!port) port = signature_main(signature);
    bool has_bands = port && port_takes_bands(port);
    int channels = has_bands ? port->image_channels : common_channels(signature);
    if (has_bands || !leave_to_gpu(job, file, max_pixels, &image->decoded))
        TRY(decode_on_cpu(job, file, max_pixels, channels, image));
    return image->decoded.fills_file ? ST_OK : count_images(job, file, &image->decoded);
}
