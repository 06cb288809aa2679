#include "server/banner.h"

#include "runtime/log.h"

#include <ctype.h>
#include <string.h>

static void print_model(struct model *model, const struct tuning *tuning) {
    struct buffer line = {0};
    int swapped = atomic_load(&model->swapped_convolutions);
    buffer_printf(&line, "%s head, digest %s, ", model->manifest.head->name, model->digest);
    if (swapped)
        buffer_printf(&line, "%s kernels on %d convolution%s", tier_name(tuning->tier), swapped,
                      swapped == 1 ? "" : "s");
    else
        buffer_append_text(&line, "libtorch's kernels");
    log_line("  model    %s: %s, batches of up to %d", model->name, buffer_text(&line),
             atomic_load(&model->max_batch));
    if (*model->manifest.description) log_line("           %s", model->manifest.description);
    buffer_free(&line);
}

static void print_threads(const struct service *service) {
    const struct worker_config *worker = &service->config.worker;
    const struct budget *budget = &service->budget;
    const char *plural = worker->threads == 1 ? "" : "s";
    if (worker->threads == budget->cpus)
        log_line("  device   %s, %d thread%s (%s)", worker->device->name, worker->threads, plural,
                 budget->cpu_limit);
    else
        log_line("  device   %s, %d thread%s (--threads; %s would give %d)", worker->device->name,
                 worker->threads, plural, budget->cpu_limit, budget->cpus);
}

/* Quoted and escaped, so that the line can be pasted whatever the names hold. */
static void print_example(const struct worker_config *worker, const struct listener *listener) {
    struct buffer line = {0};
    if (*listener->path) {
        buffer_append_text(&line, "--unix-socket '");
        for (const char *at = listener->path; *at; at++)
            buffer_append(&line, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
        buffer_append_text(&line, "' ");
    }
    bool several = worker->model_count > 1;
    const char *quote = several || strchr(listener->base_url, '[') ? "'" : "";
    buffer_printf(&line, "%s%s/infer%s", quote,
                  *listener->path ? "http://localhost" : listener->base_url,
                  several ? "?model=" : "");
    for (const char *at = worker->models[0].name; several && *at; at++) {
        unsigned char byte = (unsigned char)*at;
        buffer_printf(&line, isalnum(byte) || strchr("-_.", byte) ? "%c" : "%%%02X", byte);
    }
    log_line("  try      curl --data-binary @photo.jpg %s%s", buffer_text(&line), quote);
    buffer_free(&line);
}

void banner_print(const struct service *service, const struct listener *listeners, int count,
                  const struct listener *example) {
    const struct worker_config *worker = &service->config.worker;
    log_line("saccade %s is ready (libtorch %s)", SACCADE_VERSION, worker->engine->version);
    for (int i = 0; i < worker->model_count; i++) print_model(&worker->models[i], &worker->tuning);
    print_threads(service);
    for (int i = 0; i < count; i++) log_line("  listen   %s", listeners[i].address);
    print_example(worker, example);
}
