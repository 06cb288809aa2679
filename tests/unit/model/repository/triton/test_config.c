#include "model/repository/triton/config.h"
#include "tests/unit/unit.h"

#define OUTPUT " output { name: 'y' data_type: TYPE_FP32 dims: 1 }"
#define INPUT(rest) "input { name: 'x' data_type: TYPE_FP32 " rest " }" OUTPUT

static struct triton_config *parse(const char *text) {
    struct triton_config *config;
    struct error error;
    enum status status = triton_config_parse(text, strlen(text), &config, &error);
    ck_assert_msg(status == ST_OK, "%s: %s", text, error.message);
    return config;
}

TEST(mistakes_and_what_is_not_supported_are_named) {
    static const char *const cases[][2] = {
        {"platform: 'tensorrt_plan'", "platform \"tensorrt_plan\" is not supported"},
        {"backend: 'pytorch' runtime: 'model.py'", "runtime \"model.py\" is not supported"},
        {"batch_input { kind: BATCH_ELEMENT_COUNT }", "batch_input is not supported"},
        {"batch_output [{}]", "batch_output is not supported"},
        {"cc_model_filenames { key: '7.5' value: 'a.pt' }", "cc_model_filenames is not"},
        {"model_transaction_policy { decoupled: true }", "model_transaction_policy.decoupled is"},
        {"model_repository_agents { agents { name: 'checksum' } }", "agents is not supported"},
        {"parameters { key: 'MODEL_INIT_LIBRARY' }", "MODEL_INIT_LIBRARY is not supported"},
        {INPUT("dims: -1 allow_ragged_batch: true"), "input.allow_ragged_batch is not"},
        {INPUT("dims: 1 is_shape_tensor: 1"), "input.is_shape_tensor is not"},
        {"input { name: 'x' data_type: TYPE_STRING }", "TYPE_STRING is not supported"},
        {"platform: 'torch_aoti' input { name: 'ARGS[0]' data_type: 11 dims: 1 }" OUTPUT,
         "ARGS[0] is not supported"},
        {"optimization {\n cuda { graph: true } }",
         "line 2: Triton has no key optimization.cuda.graph (did you mean \"graphs\"?)"},
        {"inputs: []", "Triton has no key inputs"},
        {"name: 'a'\nname: 'b'", "line 2: name is given twice"},
        {"max_batch_size: [1]", "takes one value, not a list"},
        {"max_batch_size: -1", "must be a whole number from 0, not -1"},
        {"max_batch_size: '8'", "not \"8\""},
        {"name: net", "name must be text in quotes, not net"},
        {"input { data_type: FP32 }", "must be one of TYPE_INVALID, TYPE_BOOL"},
        {"version_policy { all {} latest {} }", "only one of"},
        {"default_model_filename: '../../other/1/model.pt'", "with no '/'"},
        {"input { data_type: TYPE_FP32 dims: 1 }", "each input needs a name"},
        {"input { name: 'x' dims: 1 }", "x needs a data_type"},
        {INPUT("dims: []"), "x needs dims"},
        {INPUT("dims: [3, 0]"), "1 or more, or -1"},
        {INPUT("dims: [1, 1, 1, 1, 1, 1, 1, 1]"), "at most 7 axes"},
        {INPUT("dims: [4294967296, 4294967296]"), "2^40 elements"},
        {INPUT("dims: [2, 2] format: FORMAT_NCHW"), "needs three dims"},
        {INPUT("dims: [2, 3] reshape { shape: 5 }"), "as many elements"},
        {INPUT("dims: [2, -1, 3] reshape { shape: [6, -1] }"), "as many elements"},
        {INPUT("dims: [-1, -1] reshape { shape: -1 }"), "as many elements"},
        {INPUT("dims: 1") OUTPUT, "two outputs are named y"},
        {"# To do\n", "there is no key"},
        {OUTPUT, "declares no input"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        struct triton_config *config;
        struct error error;
        ck_assert_msg(triton_config_parse(cases[i][0], strlen(cases[i][0]), &config, &error) ==
                          ST_BAD_MODEL,
                      "%s", cases[i][0]);
        ASSERT_HAS(error.message, cases[i][1]);
        triton_config_free(config);
    }
}

TEST(a_default_that_is_spelt_out_is_neither_refused_nor_noted) {
    struct triton_config *config = parse(
        "batch_input: [] model_warmup: [] dynamic_batching { preserve_ordering: false } "
        "instance_group { kind: KIND_AUTO } " INPUT("dims: [2, 4, -1, 6] is_shape_tensor: false "
                                                    "reshape { shape: [8, -1, 1, 6] }"));
    ck_assert_str_eq(buffer_text(&config->ignored), "");
    ck_assert(config->io_binding.is_unbatched);
    triton_config_free(config);
}

TEST(the_device_is_chosen_only_where_the_groups_agree) {
    static const struct {
        const char *text, *ignored;
        enum device_wish device;
    } cases[] = {
        {"instance_group { kind: KIND_CPU }", "", DEVICE_CPU},
        {"instance_group [{ kind: 1 gpus: [0, 1] }, { kind: KIND_GPU }]", "instance_group.gpus",
         DEVICE_CUDA},
        {"instance_group [{ kind: KIND_CPU }, { kind: KIND_GPU }]", "instance_group.kind"},
        {"instance_group { kind: KIND_MODEL }", "instance_group.kind"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        struct triton_config *config = parse(cases[i].text);
        ck_assert_int_eq(config->device, cases[i].device);
        ck_assert_str_eq(buffer_text(&config->ignored), cases[i].ignored);
        triton_config_free(config);
    }
}

TEST(one_name_with_no_index_makes_all_go_by_order) {
    static const char *const seconds[] = {"b__0", "b__", "b__0x", "b__c__0", "b_0"};
    for (int i = 0; i < LENGTH(seconds); i++) {
        struct buffer text = {0};
        buffer_printf(&text,
                      "input [{ name: 'a__1' data_type: TYPE_BF16 dims: 1 }, "
                      "{ name: '%s' data_type: TYPE_BOOL dims: 1 }]" OUTPUT,
                      seconds[i]);
        struct triton_config *config = parse(buffer_text(&text));
        ck_assert_int_eq(config->inputs.items[0].terms.position, i == 0);
        ck_assert_int_eq(config->inputs.items[1].terms.position, i != 0);
        triton_config_free(config);
        buffer_free(&text);
    }
}
