#include "proto/image/codecs/tiff_names.h"

#include <tiffio.h>

const char *tiff_compression_name(unsigned compression) {
    switch (compression) {
    case 33003:
    case 33004:
    case 33005:
    case 34712: return "JPEG 2000";
    case 22610:
    case 34934: return "JPEG XR";
    case 50002:
    case 52546: return "JPEG XL";
    case 34933: return "PNG";
    default: break;
    }
    const TIFFCodec *codec = TIFFFindCODEC((uint16_t)compression);
    return codec ? codec->name : "unknown";
}

const char *tiff_photometric_name(unsigned photometric) {
    switch (photometric) {
    case PHOTOMETRIC_MASK: return "a mask";
    case PHOTOMETRIC_SEPARATED: return "inks other than CMYK";
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
    case PHOTOMETRIC_ITULAB: return "Lab";
    case PHOTOMETRIC_LOGL: return "LogL";
    case PHOTOMETRIC_LOGLUV: return "LogLuv";
    default: return "unknown";
    }
}

const char *tiff_sample_format_name(unsigned format) {
    switch (format) {
    case SAMPLEFORMAT_UINT: return "unsigned";
    case SAMPLEFORMAT_INT: return "signed";
    case SAMPLEFORMAT_IEEEFP: return "floating-point";
    case SAMPLEFORMAT_COMPLEXINT:
    case SAMPLEFORMAT_COMPLEXIEEEFP: return "complex";
    default: return "unknown";
    }
}
