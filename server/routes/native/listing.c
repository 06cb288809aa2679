#include "server/routes/native/listing.h"

#include "proto/json/write.h"
#include "server/cli/describe.h"

#include <inttypes.h>

static void write_text_member(struct buffer *out, const char *before, const char *name,
                              const char *text) {
    buffer_printf(out, "%s\"%s\":", before, name);
    json_write_string(out, text);
}

static void write_device(struct buffer *out, const struct scheduler_config *config,
                         const struct model *model) {
    bool on_gpu = model_is_on_gpu(model);
    const char *separator = "";
    write_text_member(out, ",", "device", on_gpu ? "cuda" : "cpu");
    buffer_append_text(out, ",\"gpus\":[");
    for (int i = 0; i < config->gpus.count; i++) {
        if (!(model->placed.devices & device_bit(i + 1))) continue;
        buffer_printf(out, "%s%d", separator, config->gpus.ordinals[i]);
        separator = ",";
    }
    write_text_member(out, "],", "precision",
                      precision_name(model_precision(model, &config->tuning)));
    buffer_printf(out, ",\"cuda_graphs\":%d,\"hardware_jpeg\":%s", model->placed.cuda_graphs,
                  model->placed.decodes_jpeg ? "true" : "false");
}

/* -1 is a length that may vary. */
static void write_inputs(struct buffer *out, const struct signature *signature) {
    buffer_append_text(out, ",\"inputs\":[");
    for (int i = 0; i < signature->count; i++) {
        const struct input_spec *spec = &signature->ports[i].spec;
        const char *type = port_type_name(&signature->ports[i]);
        write_text_member(out, i ? ",{" : "{", "name", spec->name);
        if (type) write_text_member(out, ",", "dtype", type);
        if (spec->rank != UNKNOWN_RANK) buffer_append_text(out, ",\"shape\":[");
        for (const struct axis *axis = spec->axes; axis - spec->axes < spec->rank; axis++)
            buffer_printf(out, "%s%" PRId64, axis == spec->axes ? "" : ",",
                          axis->low == axis->high ? axis->low : -1);
        buffer_printf(out, "%s,\"optional\":%s}", spec->rank == UNKNOWN_RANK ? "" : "]",
                      spec->optional ? "true" : "false");
    }
    buffer_append_text(out, "]");
}

static void write_arguments(struct buffer *out, const struct number_specs *numbers) {
    buffer_append_text(out, ",\"arguments\":[");
    for (int i = 0; i < numbers->count; i++) {
        const struct number_spec *spec = &numbers->items[i];
        write_text_member(out, i ? ",{" : "{", "name", spec->name);
        write_text_member(out, ",", "type", number_type_name(spec));
        buffer_append_text(out, spec->optional ? ",\"optional\":true,\"default\":"
                                               : ",\"optional\":false");
        if (spec->optional) number_describe_default(spec, out);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void write_outputs(struct buffer *out, const struct model *model) {
    buffer_append_text(out, model->has_example ? ",\"outputs\":[" : ",\"outputs\":null");
    for (int i = 0; i < model->outputs.output_count; i++) {
        const struct named_tensor *output = &model->outputs.outputs[i];
        write_text_member(out, i ? ",{" : "{", "name", output->name);
        write_text_member(out, ",", "dtype",
                          output->is_text ? "text" : dtype_name(output->tensor.dtype));
        buffer_append_text(out, "}");
    }
    if (model->has_example) buffer_append_text(out, "]");
}

static void write_model(struct buffer *out, const struct scheduler_config *config,
                        struct model *model) {
    const struct manifest *manifest = &model->manifest;
    int swapped = atomic_load(&model->verified.swapped);
    const struct port *main = signature_main(&model->signature);
    write_text_member(out, ",", "format", format_names(model->facts.format)->word);
    write_text_member(out, ",", "digest", model->digest);
    write_text_member(out, ",", "description", manifest->description);
    write_text_member(out, ",", "head", manifest->head->name);
    buffer_append_text(out, ",\"parameters\":");
    fields_describe(manifest->head->parameters, &manifest->head_options, out);
    write_text_member(out, ",\"input\":{", "color",
                      color_name(manifest, (main ? main : model->signature.ports)->image_channels));
    if (manifest->fit.max_side)
        buffer_printf(out, ",\"max_side\":%" PRId64, manifest->fit.max_side);
    else
        buffer_append_text(out, ",\"max_side\":null");
    write_text_member(out, ",", "decode", decode_names[manifest->fit.decode]);
    if (manifest->fit.resize != RESIZE_NONE)
        buffer_printf(out, ",\"width\":%" PRId64 ",\"height\":%" PRId64, manifest->fit.width,
                      manifest->fit.height);
    buffer_append_text(out, "}");
    write_inputs(out, &model->signature);
    write_arguments(out, &model->signature.numbers);
    write_outputs(out, model);
    write_device(out, config, model);
    write_text_member(out, ",", "kernels",
                      !swapped                 ? "off"
                      : model_is_on_gpu(model) ? "cuda"
                                               : tier_name(config->tuning.tier));
    buffer_printf(out, ",\"swapped_convolutions\":%d,\"threads\":%d,\"max_batch\":%d,\"proved\":%s",
                  swapped, config->threads, atomic_load(&model->verified.max_batch),
                  atomic_load(&model->verified.is_done) ? "true" : "false");
    int workers = schedule_workers(&model->schedule);
    buffer_printf(out, ",\"lone_threads\":%d,\"workers\":%d",
                  schedule_latency_threads(&model->schedule, config->threads), workers);
    buffer_printf(out,
                  ",\"served\":{\"items\":%" PRIuFAST64 ",\"batches\":%" PRIuFAST64
                  ",\"largest_batch\":%d,\"splits\":%" PRIuFAST64 "}",
                  atomic_load(&model->counters.items), atomic_load(&model->counters.batches),
                  atomic_load(&model->counters.largest_batch),
                  atomic_load(&model->counters.splits));
}

struct listing {
    const struct service *service;
    const char *name, *version;
    struct buffer *out;
};

/* Leaves the object open. False, with nothing written, if the listing is not about it. */
static bool open_item(const struct listing *listing, const char *name, const char *version) {
    struct buffer *out = listing->out;
    if ((listing->name && strcmp(name, listing->name) != 0) ||
        (listing->version && strcmp(version, listing->version) != 0) || out->failed)
        return false;
    write_text_member(out, out->data[out->size - 1] == '[' ? "{" : ",{", "name", name);
    write_text_member(out, ",", "version", version);
    return true;
}

static void write_models(const struct listing *listing) {
    for (EACH_ENTRY(entry, &listing->service->registry.table)) {
        if ((!entry->model && entry_has_failed(entry) && !entry_is_pending(entry)) ||
            !open_item(listing, entry->source.name, entry->source.version))
            continue;
        write_text_member(listing->out, ",", "state", entry_state(entry));
        if (entry->model) write_model(listing->out, &listing->service->config, entry->model);
        buffer_append_text(listing->out, "}");
    }
}

static void write_failures(const struct listing *listing) {
    for (EACH_ENTRY(entry, &listing->service->registry.table)) {
        if (!entry_has_failed(entry) ||
            !open_item(listing, entry->source.name, entry->source.version))
            continue;
        write_text_member(listing->out, ",", "error", entry->failure.message);
        buffer_append_text(listing->out, "}");
    }
}

static void write_retiring(const struct listing *listing) {
    for (EACH_RETIRED(model, &listing->service->registry.table)) {
        if (!open_item(listing, model->name, model->version)) continue;
        write_text_member(listing->out, ",", "digest", model->digest);
        buffer_append_text(listing->out, "}");
    }
}

struct http_response listing_response(const struct service *service, const char *name,
                                      const char *version) {
    struct http_response response = {.status = 200, .media_type = "application/json"};
    struct listing listing = {service, name, version, &response.body};
    buffer_append_text(&response.body, "{\"models\":[");
    write_models(&listing);
    buffer_append_text(&response.body, "],\"failed\":[");
    write_failures(&listing);
    buffer_append_text(&response.body, "],\"retiring\":[");
    write_retiring(&listing);
    buffer_append_text(&response.body, "]}\n");
    return response;
}
