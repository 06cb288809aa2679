#include "model/interface.h"

#include <stdlib.h>

enum status tensor_specs_reserve(struct tensor_specs *all, int count, struct error *error) {
    free(all->items);
    all->items = calloc(count + 1, sizeof *all->items);
    all->count = all->items ? count : 0;
    return all->items ? ST_OK : FAIL_MEMORY(error);
}

void interface_free(struct interface *interface) {
    free(interface->inputs.items);
    free(interface->outputs.items);
    *interface = (struct interface){0};
}
