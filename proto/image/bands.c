#include "proto/image/bands.h"

enum status bands_choose(const struct decode_request *request, const char *format, int count,
                         bool is_picture, bool *as_stored, struct error *error) {
    int channels = request->channels;
    bool takes_picture = channels == 0 || is_gray_or_rgb(channels);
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

enum status bands_check(const struct tensor *image, int channels, struct error *error) {
    int count = image_channels(image);
    if (count == channels || (is_gray_or_rgb(count) && is_gray_or_rgb(channels))) return ST_OK;
    if (!is_gray_or_rgb(count))
        return FAIL(error, ST_WRONG_SIZE,
                    "the image has %d bands, but its input takes %d; send a file or an array with "
                    "that many",
                    count, channels);
    return FAIL(error, ST_WRONG_SIZE,
                "the image is %s, apart from any alpha, but the model takes %d channels; send a "
                "TIFF or an array with that many",
                count == 1 ? "gray" : "RGB", channels);
}
