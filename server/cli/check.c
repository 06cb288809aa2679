#include "server/cli/check.h"

#include "runtime/log/log.h"
#include "server/cli/describe.h"
#include "server/cli/one_shot.h"

#include <inttypes.h>
#include <string.h>

/* Prints the row, and empties the buffer. */
static void print_row(const char *heading, struct buffer *text) {
    print_line("  %-9s %s", heading, buffer_text(text));
    text->size = 0;
}

static void describe_fit(const struct fit *fit, struct buffer *out) {
    static const char *const verbs[] = {[RESIZE_STRETCH] = "stretched",
                                        [RESIZE_CROP] = "cropped",
                                        [RESIZE_LETTERBOX] = "letterboxed"};
    if (fit->short_side)
        buffer_printf(out, ", scaled to a short side of %" PRId64, fit->short_side);
    if (fit->max_side) buffer_printf(out, ", at most %" PRId64 " long", fit->max_side);
    if (fit->resize != RESIZE_NONE)
        buffer_printf(out, ", %s to %" PRId64 "x%" PRId64,
                      fit->multiple_of ? "fitted" : verbs[fit->resize], fit->width, fit->height);
    if (fit->multiple_of)
        buffer_printf(out, ", padded to a multiple of %" PRId64, fit->multiple_of);
    if (fit->decode == DECODE_REDUCED) buffer_append_text(out, ", with JPEGs decoded reduced");
}

static void describe_port(const struct port *port, const struct manifest *manifest,
                          struct buffer *out) {
    const struct input_spec *spec = &port->spec;
    const char *type = port_type_name(port);
    buffer_printf(out, "%s%s: %s", spec->name, spec->optional ? " (optional)" : "",
                  type ? type : "any type");
    if (spec->rank != UNKNOWN_RANK) {
        buffer_append_text(out, spec->shape_checked ? "" : ", traced as ");
        port_describe_shape(port, out);
    }
    if (!port->takes_images) return;
    buffer_printf(out, "; takes %s images", color_name(manifest, port->image_channels));
    describe_fit(&manifest->fit, out);
}

static void print_arguments(const struct number_specs *numbers, struct buffer *line) {
    for (int i = 0; i < numbers->count; i++) {
        const struct number_spec *spec = &numbers->items[i];
        buffer_printf(line, "%s: %s%s", spec->name, number_type_name(spec),
                      spec->optional ? ", by default " : "");
        if (spec->optional) number_describe_default(spec, line);
        print_row("argument", line);
    }
}

static void print_outputs(const struct model *model, struct buffer *line) {
    for (int i = 0; i < model->outputs.output_count; i++) {
        const struct named_tensor *output = &model->outputs.outputs[i];
        char layout[TENSOR_TEXT_BYTES];
        buffer_printf(line, "%s: %s", output->name,
                      output->is_text ? "text" : tensor_describe(&output->tensor, layout));
        print_row("output", line);
    }
    if (!model->has_example && model->signature.ports->spec.is_bound)
        buffer_append_text(line, "it refuses noise in the dims of config.pbtxt");
    else if (!model->has_example)
        buffer_append_text(
            line, "none that it accepts is known; give \"inputs\" their shapes in a manifest");
    else if (signature_is_sized(&model->signature))
        buffer_printf(line, "noise at %" PRId64 "x%" PRId64, model->example.width,
                      model->example.height);
    else
        buffer_append_text(line, "noise");
    print_row("example", line);
}

static void print_teams(struct model *model, const struct scheduler_config *config) {
    int workers = schedule_workers(&model->schedule);
    print_line("  %-9s %d for a single request; %d worker%s when items wait", "threads",
               schedule_latency_threads(&model->schedule, config->threads), workers,
               workers == 1 ? "" : "s");
}

static void print_facts(struct model *model, const struct scheduler_config *config,
                        struct buffer *line) {
    buffer_printf(line, "%s, digest %s", format_names(model->facts.format)->title, model->digest);
    print_row("format", line);
    if (model->triton)
        print_line("  %-9s config.pbtxt, with max_batch_size %d", "triton",
                   model->interface.max_batch_size);
    for (int i = 0; i < model->signature.count; i++) {
        describe_port(&model->signature.ports[i], &model->manifest, line);
        print_row("input", line);
    }
    if (model->signature.takes_other_keys) print_line("  %-9s any other key of its dict", "input");
    print_arguments(&model->signature.numbers, line);
    print_line("  %-9s %s", "head", model->manifest.head->name);
    print_outputs(model, line);
    int max_batch = atomic_load(&model->verified.max_batch);
    if (max_batch > 1)
        buffer_printf(line, "up to %d items", max_batch);
    else
        buffer_append_text(line,
                           atomic_load(&model->verified.is_done) ? "off" : "not verified yet");
    print_row("batching", line);
    describe_engine(model, &config->tuning, line);
    print_row("kernels", line);
    if (!model_is_on_gpu(model)) print_teams(model, config);
}

static void print_report(struct entry *entry, const struct scheduler_config *config) {
    struct model *model = entry->model;
    struct buffer line = {0};
    describe_name(entry->source.name, entry->source.version, &line);
    print_line("%s: %s", buffer_text(&line),
               !model               ? "cannot be served"
               : model->has_example ? "ok"
                                    : "loads, but is untried");
    line.size = 0;
    print_line("  %-9s %s", "file", entry->source.path ? entry->source.path : "built in");
    if (model)
        print_facts(model, config, &line);
    else
        print_line("  %-9s %s", "error", entry->failure.message);
    for (const char *note = buffer_text(model ? &model->notes : &entry->notes), *end;
         (end = strchr(note, '\n')); note = end + 1)
        print_line("  %-9s %.*s", "note", (int)(end - note), note);
    buffer_free(&line);
}

static void report(void *context, struct service *service, struct error *outcome) {
    (void)context;
    const struct model_table *table = &service->registry.table;
    int count = service->registry.scanner.latest.count;
    int failed = table->counts.failing;
    /* Other failures leave some models untried. */
    if (outcome->status != ST_OK && failed != count) return;
    for (EACH_ENTRY(entry, table)) print_report(entry, &service->config);
    if (failed) error_set(outcome, ST_BAD_MODEL, "%d of %d cannot be served", failed, count);
}

enum status check_run(const struct settings *settings, struct error *error) {
    return one_shot_run(settings, true, report, NULL, error);
}
