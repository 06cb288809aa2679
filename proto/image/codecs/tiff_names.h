/* The names of what a TIFF may hold and saccade does not read, for refusals. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_TIFF_NAMES_H
#define SACCADE_PROTO_IMAGE_CODECS_TIFF_NAMES_H

const char *tiff_compression_name(unsigned compression);
const char *tiff_photometric_name(unsigned photometric);
const char *tiff_sample_format_name(unsigned format);

#endif
