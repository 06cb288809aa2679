/* Pixel values are checked against Pillow, in tests/e2e. */
#include "model/preprocess/preprocess.h"
#include "proto/array/npy.h"
#include "proto/image/image.h"
#include "tests/unit/unit.h"

TEST(an_allocation_that_fails_at_any_step_is_reported_and_leaks_nothing) {
    static double pixels[40][30][3];
    static struct model model = {
        .manifest = {.head = &head_keypoints, .fit = {.max_side = 20, .multiple_of = 4}},
        .signature = {
            .ports = {{.spec.dtype = DT_FLOAT32, .image_channels = 1, .takes_images = true}},
            .count = 1}};
    model.allocator = test_allocator;
    model.placed.devices = device_bit(CPU_INDEX);
    enum status status = ST_OUT_OF_MEMORY;
    int successes = 0;
    for (; status == ST_OUT_OF_MEMORY; successes++) {
        struct job job;
        job_init(&job, &model);
        job.options.format = RESULT_PNG;
        npy_write_header(&job.body, &(struct tensor){DT_FLOAT64, 3, {40, 30, 3}});
        buffer_append(&job.body, pixels, sizeof pixels);
        fail_allocations_after(successes);
        status = preprocess(&job, (struct input_limits){1200, 1 << 20});
        ck_assert_int_eq(job.error.status, status);
        if (status == ST_OK) {
            struct tensor expected = image_layout(DT_FLOAT32, 16, 20, 1);
            ck_assert(tensor_same_layout(&job.input.tensors.items->tensor, &expected));
            ck_assert(job.map.scale_x == 2 && job.map.scale_y == 2 &&
                      job.result.image.height == 40);
        }
        job_dispose(&job);
    }
    ck_assert_int_eq(status, ST_OK);
    ck_assert_int_gt(successes, 5);
}
