#include "proto/image/bands.h"

enum status bands_choose(const struct decode_request *request, const char *format, int count,
                         bool is_picture, bool *as_stored, struct error *error) {
    int channels = request->channels;
    bool takes_picture = channels == 0 || channels == 1 || channels == 3;
    *as_stored = is_picture ? bands_are_wanted(request, count) : channels == count;
    if (*as_stored || (is_picture && takes_picture)) return ST_OK;
    if (!takes_picture)
        return FAIL(error, ST_WRONG_SIZE,
                    "the %s has %d band%s, but the model takes %d channels; send a file or an "
                    "array with that many",
                    format, count, count == 1 ? "" : "s", channels);
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "the %s has %d samples a pixel, which are bands and not gray or RGB, but the model "
                "takes a picture; send just the bands that it should see",
                format, count);
}
