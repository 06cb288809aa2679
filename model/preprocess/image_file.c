#include "model/preprocess/image_file.h"

#include <stdlib.h>

static struct fit fit_of(const struct job *job) {
    struct fit fit = job->model->manifest.fit;
    fit.max_side = job->options.max_side;
    return fit;
}

static int applied_orientation(const struct job *job, int orientation) {
    return job->options.orient == ORIENT_STORED ? 1 : orientation;
}

static enum status report_progress(void *context, struct error *error) {
    struct job *job = context;
    if (!job_is_over(job)) return ST_OK;
    *error = job->error;
    return error->status;
}

struct picture_request image_file_request(struct job *job, const struct decoded_image *decoded,
                                          uint64_t max_pixels) {
    return (struct picture_request){.fit = fit_of(job),
                                    .orientation = applied_orientation(job, decoded->orientation),
                                    .full = decoded->full,
                                    .min_side = job->model->manifest.head->min_side,
                                    .max_pixels = max_pixels,
                                    .allocator = job->model->allocator};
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

/* A drawing needs the pixels on the host, and the hardware cannot reduce an image. */
static bool may_decode_on_gpu(const struct job *job) {
    return job->model->gpus_decode_jpeg && atomic_load(&job->model->verified) &&
           !job->decodes_on_cpu && job->given_count <= 1 && job->options.format != RESULT_PNG &&
           job->options.decode == DECODE_FULL;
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
    *decoded = (struct decoded_image){image_layout(DT_UINT8, jpeg.width, jpeg.height, 3),
                                      jpeg.orientation, .frames = 1};
    return true;
}

enum status image_file_read(struct job *job, struct slice file, uint64_t max_pixels,
                            struct image_file *image) {
    if (leave_to_gpu(job, file, max_pixels, &image->decoded)) return ST_OK;
    int channels = common_channels(&job->model->signature);
    struct reduction reduction = {choose_divisor, job, .gray = channels == 1};
    struct decode_request request = {(const uint8_t *)file.data,
                                     file.size,
                                     max_pixels,
                                     job->model->allocator,
                                     job->options.decode == DECODE_REDUCED ? &reduction : NULL,
                                     .progress = {report_progress, job},
                                     .channels = channels};
    enum status status = decode_image(&request, &image->decoded, &job->error);
    job->had_damaged_jpeg |= status == ST_BAD_IMAGE;
    if (status != ST_OK || !image->decoded.full.divisor || job->options.format != RESULT_PNG)
        return status;
    /* A drawing shows the same result as any other format, on the image as sent. */
    struct decoded_image whole;
    request.reduction = NULL;
    status = decode_image(&request, &whole, &job->error);
    image->whole = whole.image;
    return status;
}
