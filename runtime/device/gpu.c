#include "runtime/device/gpu.h"

#include "runtime/log/log.h"
#include "runtime/os/module.h"

enum status gpus_find(int ordinal, struct gpus *gpus, struct error *error) {
    *gpus = (struct gpus){0};
    if (!module_exists(CUDA_MODULE)) return FAIL(error, ST_BAD_SETTING, "%s", WHY_NO_CUDA);
    const void *table;
    TRY(module_open(CUDA_MODULE, "saccade_cuda", &table, error));
    gpus->driver = table;
    int visible;
    TRY(gpus->driver->count(&visible, error));
    if (ordinal >= visible)
        return FAIL(error, ST_BAD_SETTING,
                    "the last visible GPU is cuda:%d; they are numbered from 0, after "
                    "CUDA_VISIBLE_DEVICES is applied",
                    visible - 1);

    for (int i = 0; i < visible && gpus->count < MAX_GPUS; i++)
        if ((ordinal == EVERY_GPU || ordinal == i) && gpus->driver->check(i, error) == ST_OK)
            gpus->ordinals[gpus->count++] = i;
    if (!gpus->count) return ST_BAD_SETTING;
    for (int i = 0; ordinal == EVERY_GPU && i < visible; i++)
        if (gpus->driver->check(i, error) != ST_OK) log_line("saccade: %s", error->message);
    return ST_OK;
}
