#include "model/preprocess/preprocess.h"

#include "model/match/pair.h"
#include "model/preprocess/binding.h"
#include "model/preprocess/image_file.h"
#include "model/preprocess/pixel_array.h"
#include "model/pyramid.h"
#include "proto/array/arrays.h"
#include "proto/array/npy.h"

#include <inttypes.h>
#include <stdio.h>

struct preparation {
    struct job *job;
    uint64_t max_pixels;
    struct allocator *allocator;
    struct error *error;
};

/* Results refer to the first image. */
static enum status prepare_image(const struct preparation *work, struct engine_input *input,
                                 struct image_file *source) {
    struct job *job = work->job;
    const struct manifest *manifest = &job->model->manifest;
    const struct input_spec *spec = input->spec;
    if (dtype_kind(spec->dtype) != 'f' && spec->dtype != DT_UINT8)
        return FAIL(work->error, ST_BAD_ARRAY, "the model takes %s, not an image; send an array",
                    dtype_name(spec->dtype));
    if (job->options.max_side && manifest->fit.resize != RESIZE_NONE)
        return FAIL(work->error, ST_BAD_PARAMETER,
                    "max_side has no effect, since this model sees every image at %" PRId64
                    "x%" PRId64 "; leave it out",
                    manifest->fit.width, manifest->fit.height);
    bool first = !job->result.image.width;
    bool is_drawn_on = first && job->options.format == RESULT_PNG;
    struct picture_request request = image_file_request(job, &source->decoded, work->max_pixels);
    request.channels = port_of(input)->image_channels;
    request.upright = is_drawn_on && !source->whole.data ? &job->picture : NULL;
    if (is_drawn_on && source->whole.data) {
        job->picture = source->whole;
        source->whole = (struct tensor){0};
        TRY(image_orient(&job->picture, request.orientation, work->allocator, work->error));
    }
    struct image_map map;
    input->is_image = true;
    if (job->gpu_picture)
        TRY(gpu_picture_plan(job->gpu_picture, &request, &input->tensor, &map, work->error));
    else
        TRY(picture_prepare(&request, &input->tensor, &map, work->error));
    if (!first) return ST_OK;
    job->map = map;
    job->result.image =
        (struct image_info){map.width, map.height, request.orientation, source->decoded.frames};
    if (!manifest->head->apply || job->options.skips_head)
        job->result.image.input = (struct input_placement){
            map.seen_width, map.seen_height, 1 / map.scale_x, 1 / map.scale_y, map.left, map.top};
    return ST_OK;
}

/* An array that the client has prepared. */
static enum status prepare_tensor(const struct preparation *work, struct engine_input *input,
                                  bool *is_finite) {
    const struct port *port = port_of(input);
    const struct head *head = work->job->model->manifest.head;
    struct tensor *array = &input->tensor;
    if (pixel_array_has_own_layout(port, array)) {
        const int64_t *sides = array->shape + !port->spec.channels_last;
        TRY(pixel_array_check_sides(sides, work->max_pixels, work->error));
        struct image_map map = {.seen_width = (int)sides[1], .seen_height = (int)sides[0]};
        TRY(picture_check_size(&map, head->min_side, work->error));
        TRY(pixel_array_check_prepared(work->job, input, is_finite, work->error));
    } else if (!port->spec.is_bound && head->needs_image && port->takes_images) {
        char shape[TENSOR_TEXT_BYTES];
        return FAIL(work->error, ST_BAD_ARRAY,
                    "the array is %s, but an item is one image with no batch axis; make it HxW, "
                    "HxWx3 or %dxHxW",
                    tensor_describe(array, shape), port->image_channels);
    }
    /* float64 is the default in R and NumPy, and almost never what a model takes. */
    if (!port->spec.dtype_known && dtype_kind(array->dtype) != 'f') return ST_OK;
    return tensor_convert(array, port->spec.dtype, work->allocator, work->error);
}

/* On the CPU the model throws by itself. On a GPU it would end the process. */
static enum status check_indices(const struct preparation *work, const struct engine_input *input) {
    int64_t limit = input->spec->index_limit;
    if (limit == 0 || !model_is_on_gpu(work->job->model)) return ST_OK;
    if (input->is_image)
        return FAIL(work->error, ST_BAD_ARRAY,
                    "the model takes indices, not an image; send an array");
    size_t count = tensor_count(&input->tensor);
    for (size_t i = 0; i < count; i++) {
        double index = tensor_value(&input->tensor, i);
        if (!(index >= 0 && index < (double)limit))
            return FAIL(work->error, ST_BAD_ARRAY,
                        "the array holds %.0f, but the model takes indices from 0 to %" PRId64,
                        index, limit - 1);
    }
    return ST_OK;
}

/* The file is NULL for an array. */
static enum status prepare_input(const struct preparation *work, struct engine_input *input,
                                 struct image_file *file) {
    struct job *job = work->job;
    bool is_finite = false; /* known to be */
    if (file) {
        TRY(pixel_array_check_image(job, &input->tensor, ST_BAD_IMAGE, work->error));
        TRY(prepare_image(work, input, file));
    } else if (pixel_array_is_image(job, input)) {
        TRY(pixel_array_to_image(job, input, work->max_pixels, work->error));
        TRY(prepare_image(work, input, &(struct image_file){.decoded.orientation = 1}));
    } else {
        TRY(prepare_tensor(work, input, &is_finite));
    }
    TRY(port_check_shape(input, work->error));
    job->input.finite &= is_finite || tensor_is_finite(&input->tensor);
    return check_indices(work, input);
}

/* The tensors of one item, as they were read. */
struct reading {
    struct named_tensor *tensors;
    int count;
    /* Which of them are decoded images, by their data, since binding reorders them. */
    struct image_file images[ENGINE_MAX_INPUTS];
    int image_count;
};

/* NULL if it is an array. */
static struct image_file *source_of(struct reading *reading, const struct tensor *tensor) {
    for (int i = 0; i < reading->image_count; i++)
        if (reading->images[i].decoded.image.data == tensor->data) return &reading->images[i];
    return NULL;
}

/* Takes the tensors that it binds. */
static enum status prepare_inputs(const struct preparation *work, struct reading *reading) {
    struct job *job = work->job;
    struct engine_inputs *inputs = &job->input.tensors;
    struct image_file *sources[ENGINE_MAX_INPUTS] = {0};
    TRY(job_set_numbers(job));
    TRY(bind_inputs(&job->model->signature, reading->tensors, reading->count, &job->input,
                    work->error));
    for (int i = 0; i < inputs->count; i++)
        sources[i] = source_of(reading, &inputs->items[i].tensor);
    for (int i = 0; i < inputs->count; i++) {
        struct engine_input *input = &inputs->items[i];
        if (prepare_input(work, input, sources[i]) == ST_OK) continue;
        if (inputs->count > 1) error_prefix(work->error, "in %s, ", input->name);
        return work->error->status;
    }
    if (!job->result.image.width) job->map = input_plain_map(&job->input);
    return pyramid_is_wanted(job) ? pyramid_begin(job) : ST_OK;
}

/* A GPU copies from the body itself. But the input that verifies a model outlives its job. */
static bool borrows_arrays(const struct job *job) {
    return model_is_on_gpu(job->model) && atomic_load(&job->model->verified.is_done);
}

static enum status add_image(const struct preparation *work, const void *file, size_t bytes,
                             struct reading *reading) {
    struct image_file *image = &reading->images[reading->image_count++];
    enum status status = image_file_read(work->job, reading->tensors[reading->count].name,
                                         (struct slice){file, bytes}, work->max_pixels, image);
    reading->tensors[reading->count++].tensor = image->decoded.image;
    return status;
}

static enum status add_given(const struct preparation *work, const struct given_input *given,
                             struct reading *reading) {
    struct named_tensor *named = &reading->tensors[reading->count];
    snprintf(named->name, sizeof named->name, "%s", given->name);
    if (given->is_file) return add_image(work, given->array.values, given->array.bytes, reading);
    reading->count++;
    if (borrows_arrays(work->job) && stored_array_view(&given->array, &named->tensor)) return ST_OK;
    return stored_array_load(&given->array, work->allocator, &named->tensor, work->error);
}

static enum status read_image_or_given(const struct preparation *work) {
    struct job *job = work->job;
    struct named_tensor tensors[ENGINE_MAX_INPUTS] = {0};
    struct reading reading = {tensors};
    enum status status =
        job->given_count ? ST_OK : add_image(work, job->body.data, job->body.size, &reading);
    if (!job->is_deferred) buffer_free(&job->body);
    for (int i = 0; status == ST_OK && i < job->given_count; i++)
        status = add_given(work, &job->given[i], &reading);
    if (status == ST_OK) status = prepare_inputs(work, &reading);
    for (int i = 0; i < reading.count; i++) tensor_free(&tensors[i].tensor);
    for (int i = 0; i < reading.image_count; i++) tensor_free(&reading.images[i].whole);
    return status;
}

static enum status read_arrays(const struct preparation *work, uint64_t max_bytes) {
    struct job *job = work->job;
    struct arrays_request request = {(const uint8_t *)job->body.data,
                                     job->body.size,
                                     max_bytes,
                                     work->allocator,
                                     .borrows = borrows_arrays(job),
                                     .progress = job_progress(job)};
    struct arrays arrays = {0};
    enum status status = arrays_read(&request, &arrays, work->error);
    if (!request.borrows) buffer_free(&job->body);
    if (status == ST_OK)
        status = prepare_inputs(work, &(struct reading){arrays.items, arrays.count});
    arrays_free(&arrays);
    if (!input_borrows(&job->input)) buffer_free(&job->body);
    return status;
}

/* True if the body is a short array that is stored just as the model takes it. */
static bool view_body(const struct job *job, struct tensor *view) {
    enum { QUICK_BYTES = 256 << 10 }; /* as much as one read of a socket copies */
    const struct port *port = signature_main(&job->model->signature);
    return port && !port->spec.index_limit && job->body.size <= QUICK_BYTES &&
           npy_is_plain((const uint8_t *)job->body.data, job->body.size, view) &&
           view->dtype == port->spec.dtype &&
           !pixel_array_is_image(job, &(struct engine_input){.spec = &port->spec, .tensor = *view});
}

bool preprocess_is_quick(const struct job *job) {
    struct tensor view;
    return !job->gives_features && view_body(job, &view);
}

static enum status read_features(struct job *job, uint64_t max_bytes) {
    if (job->options.format == RESULT_PNG)
        return FAIL(&job->error, ST_BAD_PARAMETER,
                    "format=png draws on the images, but this is a file of features; send the "
                    "images, or ask for json or npz");
    job->skips_model = true;
    struct arrays_request file = {(const uint8_t *)job->body.data, job->body.size, max_bytes,
                                  job->model->allocator, .progress = job_progress(job)};
    return features_read(&file, &job->features, &job->error);
}

/* A lone .npy is an image's pixels. */
static bool is_file_of_features(const struct job *job) {
    const uint8_t *data = (const uint8_t *)job->body.data;
    return arrays_recognise(data, job->body.size) && !npy_recognise(data, job->body.size);
}

enum status preprocess(struct job *job, struct input_limits limits) {
    struct preparation work = {job, limits.max_pixels, job->model->allocator, &job->error};
    if (job->pair.sides[0]) return pair_prepare(job);
    if (!job->body.size && !job->given_count)
        return FAIL(&job->error, ST_EMPTY_BODY,
                    "the body is empty; send an image, as in curl --data-binary @photo.jpg");
    if (job->gives_features && is_file_of_features(job))
        return read_features(job, limits.max_bytes);
    if (job->gives_features && job->model->manifest.head != &head_keypoints)
        return FAIL(&job->error, ST_BAD_PARAMETER,
                    "the model %s finds no keypoints; choose one that does with the parameter "
                    "model, or send files of features",
                    job->model->name);
    job->input.finite = true;
    struct named_tensor single = {0};
    /* The input that verifies a model outlives its job. */
    if (atomic_load(&job->model->verified.is_done) && view_body(job, &single.tensor))
        return prepare_inputs(&work, &(struct reading){&single, 1});
    return job->body.size && arrays_recognise((const uint8_t *)job->body.data, job->body.size)
               ? read_arrays(&work, limits.max_bytes)
               : read_image_or_given(&work);
}
