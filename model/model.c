#include "model/model.h"

#include "model/repository/triton/config.h"
#include "runtime/log/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct model *model_create(const char *path, const char *name, const char *version) {
    struct model *model = malloc(sizeof *model);
    if (!model) return NULL;
    *model = (struct model){.path = path ? strdup(path) : NULL,
                            .placed.devices = device_bit(CPU_INDEX),
                            .verified.max_batch = 1};
    snprintf(model->name, sizeof model->name, "%s", name);
    snprintf(model->version, sizeof model->version, "%s", version);
    if (model->path || !path) return model;
    free(model);
    return NULL;
}

void model_destroy(struct model *model) {
    if (!model) return;
    free(model->path);
    buffer_free(&model->notes);
    free(model->metadata);
    manifest_dispose(&model->manifest);
    result_free_outputs(&model->outputs);
    triton_config_free(model->triton);
    interface_free(&model->interface);
    free(model);
}

void model_note(struct model *model, const char *format, ...) {
    char note[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (model->keeps_notes)
        buffer_printf(&model->notes, "%s\n", note);
    else if (strcmp(model->version, "1") == 0)
        log_line("%s: %s", model->name, note);
    else
        log_line("%s, version %s: %s", model->name, model->version, note);
}
