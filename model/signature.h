/* What a model takes: its file's word on that, and its manifest's. Constant once made. */
#ifndef SACCADE_MODEL_SIGNATURE_H
#define SACCADE_MODEL_SIGNATURE_H

#include "model/numbers.h"
#include "model/repository/manifest.h"
#include "proto/image/image.h"

struct port {
    struct input_spec spec; /* first, so that it converts to the port */
    int image_channels;     /* 1 or 3, which an image is converted to, or the bands it must have */
    bool takes_images;      /* known to, so that an HxW array is one */
    bool
        expects_arrays; /* as from Triton's clients, so its example and CUDA graphs are for those */
};

struct signature {
    struct port ports[ENGINE_MAX_INPUTS];
    int count;
    bool takes_other_keys; /* its dict is read in ways that hide the keys */
    struct port other_key;
    struct number_specs numbers;
};

/* Fails with ST_BAD_MODEL where the two disagree. */
enum status signature_make(const struct engine_facts *facts, const struct manifest *manifest,
                           struct signature *signature, struct error *error);

/* NULL if the model takes no such input. */
const struct port *signature_find(const struct signature *signature, const char *name);

/* The one that a lone image or array is for, or NULL if the model needs several. */
const struct port *signature_main(const struct signature *signature);

/* Appends the names, with ", " between them. */
void signature_list(const struct signature *signature, struct buffer *out);

static inline const struct port *port_of(const struct engine_input *input) {
    return (const struct port *)input->spec;
}

/* The three axes that an image would fill, or NULL. An I/O binding may put one of length 1 before
 * them.
 */
static inline const struct axis *port_picture_axes(const struct port *port) {
    const struct input_spec *spec = &port->spec;
    if (spec->is_bound && spec->rank == 4 && spec->axes[0].low <= 1) return spec->axes + 1;
    return spec->rank == 3 ? spec->axes : NULL;
}

/* True if its channels are neither gray nor RGB. */
static inline bool port_takes_bands(const struct port *port) {
    return !is_gray_or_rgb(port->image_channels);
}

/* True for an image, and for maps of other channels that a convolution takes. */
static inline bool port_is_sized(const struct port *port) {
    const struct input_spec *spec = &port->spec;
    return port->takes_images ||
           (spec->conv_channels && (spec->rank == UNKNOWN_RANK || spec->rank == 3));
}

/* True if any port is. */
bool signature_is_sized(const struct signature *signature);

/* NumPy's name, or "bfloat16"; NULL if it is unknown. */
const char *port_type_name(const struct port *port);

/* Such as "[3, 224, 32..512]", with "any" for a free axis. The rank must be known. */
void port_describe_shape(const struct port *port, struct buffer *out);

/* Its port's shape must be checked. */
bool port_allows_shape(const struct engine_input *input);

/* ST_WRONG_SIZE if the input's shape is one that its port refuses. */
enum status port_check_shape(const struct engine_input *input, struct error *error);

#endif
