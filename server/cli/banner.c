#include "server/cli/banner.h"

#include "runtime/log/log.h"
#include "server/access/access.h"
#include "server/cli/describe.h"

#include <ctype.h>
#include <string.h>

static void print_model(const struct entry *entry, const struct tuning *tuning) {
    struct model *model = entry->model;
    struct buffer line = {0};
    describe_name(entry->source.name, entry->source.version, &line);
    if (model) {
        buffer_printf(&line, ": %s head, digest %s, ", model->manifest.head->name, model->digest);
        describe_engine(model, tuning, &line);
        log_line("  model    %s, batches of up to %d", buffer_text(&line),
                 atomic_load(&model->verified.max_batch));
        if (*model->manifest.description) log_line("           %s", model->manifest.description);
    } else if (entry_has_failed(entry)) {
        log_line("  failed   %s", buffer_text(&line));
    } else {
        log_line("  model    %s: loads at its first use", buffer_text(&line));
    }
    buffer_free(&line);
}

static void print_threads(const struct service *service) {
    const struct scheduler_config *config = &service->config;
    const struct budget *budget = &service->budget;
    const char *plural = config->threads == 1 ? "" : "s";
    if (config->threads == budget->cpus)
        log_line("  cpu      %d thread%s (%s)", config->threads, plural, budget->cpu_limit);
    else
        log_line("  cpu      %d thread%s (--threads; %s would give %d)", config->threads, plural,
                 budget->cpu_limit, budget->cpus);
}

static void print_gpus(const struct service *service) {
    if (service->why_no_gpu.status != ST_OK)
        log_line("  gpu      none: %s", service->why_no_gpu.message);
    for (int index = CPU_INDEX + 1; index < MAX_DEVICES; index++) {
        const struct device *device = models_device(service->models, index);
        if (device) log_line("  gpu      %s: %s", device->name, device->description);
    }
}

static void print_access(const struct service *service) {
    const char *file = service->settings->token_file;
    const char *made = access_made_token(service->access);
    if (made) {
        log_line(
            "  access   requests need this bearer token, which is new at each start; to choose "
            "one, set SACCADE_TOKEN or SACCADE_TOKEN_FILE");
        log_line("  token    %s", made);
    } else if (access_needs_token(service->access)) {
        const char *other = service->settings->auto_token ? "SACCADE_TOKEN"
                                                          : service->settings->optional_token_file;
        log_line("  access   requests need a bearer token from %s", *file ? file : other);
    }
}

/* Quoted and escaped, so that the line can be pasted whatever the names hold. */
static void print_example(const struct service *service, const struct listener *listener) {
    struct buffer line = {0};
    if (access_needs_token(service->access))
        buffer_append_text(&line, "-H \"Authorization: Bearer $TOKEN\" ");
    if (*listener->path) {
        buffer_printf(&line, "--%sunix-socket '", listener->is_abstract ? "abstract-" : "");
        for (const char *at = listener->path + listener->is_abstract; *at; at++)
            buffer_append(&line, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
        buffer_append_text(&line, "' ");
    }
    bool several = service->registry.scanner.latest.count > 1;
    const char *quote = several || strchr(listener->base_url, '[') ? "'" : "";
    buffer_printf(&line, "%s%s/infer%s", quote,
                  *listener->path ? "http://localhost" : listener->base_url,
                  several ? "?model=" : "");
    const struct entry *entry = TAILQ_FIRST(&service->registry.table.entries);
    while (entry && entry_has_failed(entry)) entry = TAILQ_NEXT(entry, link);
    for (const char *at = several && entry ? entry->source.name : ""; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        buffer_printf(&line, isalnum(byte) || strchr("-_.", byte) ? "%c" : "%%%02X", byte);
    }
    log_line("  try      curl --data-binary @photo.jpg %s%s", buffer_text(&line), quote);
    buffer_free(&line);
}

void banner_print(const struct service *service, const struct listeners *listeners) {
    const struct scheduler_config *config = &service->config;
    log_line("saccade %s is ready (libtorch %s)", SACCADE_VERSION, config->engine->version);
    for (EACH_ENTRY(entry, &service->registry.table)) print_model(entry, &config->tuning);
    print_threads(service);
    print_gpus(service);
    for (int i = 0; i < listeners->count; i++)
        log_line("  listen   %s%s%s", listeners->items[i].address,
                 *service->settings->tls_cert && !*listeners->items[i].path ? " with TLS" : "",
                 i < listeners->inherited_count ? " (inherited)" : "");
    print_access(service);
    print_example(service, listeners_main(listeners));
}
