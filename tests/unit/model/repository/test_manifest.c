#include "model/repository/manifest.h"
#include "tests/unit/unit.h"

static struct manifest parse(const char *text) {
    struct manifest manifest;
    struct error error = {0};
    ck_assert_msg(manifest_parse(text, strlen(text), &manifest, &error) == ST_OK, "%s",
                  error.message);
    return manifest;
}

TEST(no_manifest_means_raw_outputs_at_full_size) {
    struct manifest manifest = parse("");
    ck_assert_ptr_eq(manifest.head, &head_raw);
    ck_assert_int_eq(manifest.fit.max_side, 0);
}

TEST(the_keypoints_head_has_superpoints_defaults) {
    struct manifest manifest = parse("{\"format\": 1, \"head\": {\"type\": \"keypoints\"}}");
    const struct keypoints_options *options = &manifest.head_options.keypoints;
    ck_assert_int_eq(manifest.fit.max_side, 1600);
    ck_assert(options->max_keypoints == 1024 && options->nms_radius == 4 && options->border == 4);
    ck_assert_double_eq(options->threshold, 0.005);
}

TEST(every_key_of_format_1_is_read) {
    struct manifest manifest = parse(
        "{\"format\": 1, \"description\": \"d\", \"max_batch\": 2,"
        " \"device\": \"cuda\", \"batch_sizes\": [1, 256],"
        " \"input\": {\"color\": \"rgb\", \"max_side\": \"none\", \"warmup\": [{\"width\": 64, "
        "\"height\": 48}]},"
        " \"head\": {\"type\": \"keypoints\", \"logits\": \"a\", \"descriptors\": \"b\", "
        "\"sampling\": \"magic_leap\","
        " \"border\": 0, \"max_keypoints\": \"all\", \"threshold\": 0.25, \"nms_radius\": 3}}");
    const struct keypoints_options *options = &manifest.head_options.keypoints;
    ck_assert_str_eq(manifest.description, "d");
    ck_assert(manifest.device == DEVICE_CUDA && manifest.batch_size_count == 2 &&
              manifest.batch_sizes[1] == 256);
    ck_assert(manifest.max_batch == 2 && manifest.color == COLOR_RGB && manifest.fit.max_side == 0);
    ck_assert(manifest.warmup_count == 1 && manifest.warmup[0].width == 64 &&
              manifest.warmup[0].height == 48);
    ck_assert(*options->logits == 'a' && *options->descriptors == 'b' &&
              options->sampling == SAMPLING_MAGIC_LEAP);
    ck_assert(options->border == 0 && options->max_keypoints == INT64_MAX &&
              options->nms_radius == 3);
    ck_assert_double_eq(options->threshold, 0.25);
}

TEST(a_mistake_is_named) {
    static const char *const cases[][2] = {
        {"{}", "\"format\": 1"},
        {"{\"format\": 2, \"new\": 1}", "upgrade"},
        {"{\"format\": 1, \"Head\": {}}", "\"Head\" is unknown"},
        {"{\"format\": 1, \"head\": \"keypoints\"}", "with a \"type\""},
        {"{\"format\": 1, \"head\": {\"type\": \"points\"}}", "raw, keypoints"},
        {"{\"format\": 1, \"head\": {\"type\": \"raw\", \"border\": 1}}", "\"border\" is unknown"},
        {"{\"format\": 1, \"head\": {\"type\": \"keypoints\", \"threshold\": 2}}",
         "\"threshold\" must be"},
        {"{\"format\": 1, \"device\": \"gpu\"}", "auto, cpu or cuda"},
        {"{\"format\": 1, \"batch_sizes\": 4}", "in \"batch_sizes\", it must be a list"},
        {"{\"format\": 1, \"batch_sizes\": [1.5]}", "whole numbers from 1 to 256"},
        {"{\"format\": 1, \"batch_sizes\": [0]}", "whole numbers from 1 to 256"},
        {"{\"format\": 1, \"input\": []}", "in \"input\", it must be an object"},
        {"{\"format\": 1, \"input\": {\"color\": 1}}", "gray, rgb or bgr"},
        {"{\"format\": 1, \"input\": {\"max_side\": 1.5}}", "whole number"},
        {"{\"format\": 1, \"input\": {\"warmup\": [[640, 480]]}}", "\"warmup\" must be"},
        {"{\"format\": 1, \"input\": {\"warmup\": [{\"width\": 8}]}}", "\"warmup\" must be"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        struct manifest manifest;
        struct error error;
        ck_assert_int_eq(manifest_parse(cases[i][0], strlen(cases[i][0]), &manifest, &error),
                         ST_BAD_MODEL);
        ASSERT_HAS(error.message, cases[i][1]);
    }
}
