#include "proto/image/other_formats.h"

#include "proto/archive/tar.h"

#define RAW(kind)                                                                                  \
    { "a camera's raw file" kind, "develop it first, and send the JPEG or TIFF that comes of it" }
#define RAW_TIFF RAW(" (DNG, NEF, ARW or the like)")
#define VIDEO(kind)                                                                                \
    { "a video" kind, "convert it, as in ffmpeg -i FILE -f matroska - | curl -T - URL/infer" }
#define READ_VIDEO(kind)                                                                           \
    { "a video" kind, "send it to /infer as the whole body, uncompressed, as in curl -T clip.mp4" }
#define ARRAY(name)                                                                                \
    { name, "send its values as a .npy array" }
#define COMPRESSED(tool)                                                                           \
    { tool " data", "decompress it first, with " tool " -d" }

const struct other_format raw_tiff_format = RAW_TIFF;

/* Another format may have a comment or pixels at the signature's offset, so the start must fit too.
 */
static const struct lookalike {
    struct signature_bytes start, signature;
    struct other_format format;
} lookalikes[] = {
    {SIGNATURE(0, "II*\0"), SIGNATURE(4, "\x10\0\0\0CR\2"), RAW(" (CR2)")},
    {SIGNATURE(0, "\0\0"), SIGNATURE(4, "ftypcrx "), RAW(" (CR3)")},
    /* Phase One keeps its mosaic outside the TIFF's directories. */
    {SIGNATURE(0, "II*\0"), SIGNATURE(8, "IIIICwaR"), RAW_TIFF},
    {SIGNATURE(0, "II*\0"), SIGNATURE(8, "IIIITwaR"), RAW_TIFF},
    {SIGNATURE(0, "MM\0*"), SIGNATURE(8, "MMMMRaw"), RAW_TIFF},
    {SIGNATURE(0, "\0\0\0\x0cjP  "), SIGNATURE(16, "ftypmjp2"), VIDEO(" (Motion JPEG 2000)")},
    {SIGNATURE(0, "\0\0\0\x0cjP  "), SIGNATURE(16, "ftypjpm "), {"a JPM document"}},
};

static const struct entry {
    struct signature_bytes signature;
    struct other_format format;
} others[] = {
    {SIGNATURE(0, "IIRO"), RAW(" (ORF)")},
    {SIGNATURE(0, "IIRS"), RAW(" (ORF)")},
    {SIGNATURE(0, "MMOR"), RAW(" (ORF)")},
    {SIGNATURE(0, "IIU\0"), RAW(" (RW2)")},
    {SIGNATURE(0, "FUJIFILM"), RAW(" (RAF)")},
    {SIGNATURE(6, "HEAPCCDR"), RAW(" (CRW)")},
    {SIGNATURE(0, "\0MRM"), RAW(" (MRW)")},
    {SIGNATURE(0, "FOVb"), RAW(" (X3F)")},

    {SIGNATURE(0, "8BPS"), {"a Photoshop document (PSD)"}},
    {SIGNATURE(0, "gimp xcf"), {"a GIMP document (XCF)"}},
    {SIGNATURE(0, "qoif"), {"a QOI image"}},
    {SIGNATURE(0, "v/1\1"), {"an OpenEXR"}},
    {SIGNATURE(0, "#?RADIANCE"), {"a Radiance HDR image"}},
    {SIGNATURE(0, "#?RGBE"), {"a Radiance HDR image"}},
    {SIGNATURE(0, "DDS "), {"a DDS texture"}},
    {SIGNATURE(0, "\xabKTX "), {"a KTX texture"}},
    {SIGNATURE(0, "II\xbc"), {"a JPEG XR"}},
    {SIGNATURE(0, "\xff\x10\xff\x50"), {"a JPEG XS"}},
    {SIGNATURE(0, "\x97JB2"), {"a JBIG2 image"}},
    {SIGNATURE(0, "BPG\xfb"), {"a BPG image"}},
    {SIGNATURE(0, "FLIF"), {"a FLIF image"}},
    {SIGNATURE(0, "farbfeld"), {"a farbfeld image"}},
    {SIGNATURE(0, "\x8aMNG"), {"an MNG animation"}},
    {SIGNATURE(0, "icns"), {"an Apple icon (ICNS)"}},
    {SIGNATURE(0, "SDPX"), {"a DPX image"}},
    {SIGNATURE(0, "XPDS"), {"a DPX image"}},
    {SIGNATURE(0, "\x59\xa6\x6a\x95"), {"a Sun raster image"}},
    {SIGNATURE(0, "P7\n"), {"a PAM image"}},
    {SIGNATURE(0, "/* XPM */"), {"an XPM image"}},
    {SIGNATURE(0, "NITF"), {"a NITF image"}},
    {SIGNATURE(0, "%PDF"), {"a PDF"}},
    {SIGNATURE(0, "%!PS"), {"PostScript (EPS)"}},
    {SIGNATURE(0, "\xc5\xd0\xd3\xc6"), {"PostScript (EPS)"}},
    {SIGNATURE(0, "AT&TFORM"), {"a DjVu document"}},
    {SIGNATURE(0, "\xd7\xcd\xc6\x9a"), {"a Windows metafile (WMF)"}},
    {SIGNATURE(40, " EMF"), {"a Windows metafile (EMF)"}},

    {SIGNATURE(128, "DICM"), {"a DICOM file"}},
    {SIGNATURE(0, "SIMPLE  ="), ARRAY("a FITS file")},
    {SIGNATURE(344, "n+1\0"), ARRAY("a NIfTI volume")},
    {SIGNATURE(344, "ni1\0"), ARRAY("a NIfTI volume")},
    {SIGNATURE(4, "n+2\0"), ARRAY("a NIfTI volume")},
    {SIGNATURE(0, "NRRD"), ARRAY("an NRRD volume")},
    {SIGNATURE(208, "MAP "), ARRAY("an MRC volume")},
    {SIGNATURE(0, "\x89HDF"), ARRAY("an HDF5 file")},
    {SIGNATURE(0, "CDF\1"), ARRAY("a netCDF file")},
    {SIGNATURE(0, "CDF\2"), ARRAY("a netCDF file")},
    {SIGNATURE(0, "MATLAB "), ARRAY("a MATLAB file")},
    {SIGNATURE(0, "ZISRAWFILE"), ARRAY("a Zeiss CZI file")},
    {SIGNATURE(0, "\xda\xce\xbe\x0a"), ARRAY("a Nikon ND2 file")},

    {SIGNATURE(4, "ftypM4A "), {"a sound (M4A)"}},
    {SIGNATURE(8, "WAVE"), {"a sound (WAV)"}},
    {SIGNATURE(4, "ftypqt  "), READ_VIDEO(" (QuickTime MOV)")},
    {SIGNATURE(4, "ftyp"), READ_VIDEO(" (MP4)")},
    {SIGNATURE(4, "moov"), READ_VIDEO(" (QuickTime MOV)")},
    {SIGNATURE(4, "mdat"), READ_VIDEO(" (QuickTime MOV)")},
    {SIGNATURE(4, "wide\0"), READ_VIDEO(" (QuickTime MOV)")},
    {SIGNATURE(0, "\x1a\x45\xdf\xa3"), READ_VIDEO(" (Matroska or WebM)")},
    {SIGNATURE(8, "AVI "), READ_VIDEO(" (AVI)")},
    {SIGNATURE(0, "FLV\1"), VIDEO(" (FLV)")},
    {SIGNATURE(0, "\x30\x26\xb2\x75"), VIDEO(" (WMV)")},
    {SIGNATURE(0, "OggS"), VIDEO(" or a sound (Ogg)")},
    {SIGNATURE(0, "DKIF"), VIDEO(" (IVF)")},
    {SIGNATURE(0, "YUV4MPEG2"), VIDEO(" (Y4M)")},
    {SIGNATURE(0, "\0\0\1\xba"), VIDEO(" (MPEG)")},
    {SIGNATURE(0, "\0\0\1\xb3"), VIDEO(" (MPEG)")},
    {SIGNATURE(0, "\0\0\0\1\x67"), VIDEO(" (H.264)")},
    {SIGNATURE(0, "\0\0\0\1\x40\1"), VIDEO(" (HEVC)")},

    {SIGNATURE(0, "PK\3\4"), {"a zip archive"}},
    {SIGNATURE(0, "7z\xbc\xaf"), {"a 7z archive"}},
    {SIGNATURE(0, "Rar!\x1a"), {"a RAR archive"}},
    {SIGNATURE(0, "\x1f\x8b"), COMPRESSED("gzip")},
    {SIGNATURE(0, "\3757zXZ\0"), COMPRESSED("xz")},
    {SIGNATURE(4, "1AY&SY"), COMPRESSED("bzip2")},
    {SIGNATURE(0, "\x28\xb5\x2f\xfd"), COMPRESSED("zstd")},
    {SIGNATURE(0, "P*M\x18"), COMPRESSED("zstd")}, /* as pzstd writes it */
    {SIGNATURE(0, "--"), {"a multipart form"}},
    {SIGNATURE(0, "/9j/"), {"base64 text"}},
    {SIGNATURE(0, "iVBORw0K"), {"base64 text"}},
    {SIGNATURE(0, "data:image/"), {"base64 text"}},

    /* These are short enough to turn up in the others. */
    {SIGNATURE(0, "\0\0\1\0"), {"a Windows icon (ICO)"}},
    {SIGNATURE(0, "\1\xda"), {"an SGI image"}},
    {SIGNATURE(0, "\x0a\5\1"), {"a PCX image"}},
};

struct other_format lookalike_format(const uint8_t *data, size_t size) {
    /* First, since a tar begins with a file's name, which may look like any signature. */
    if (tar_recognise((struct slice){(const char *)data, size}) == RECOGNISED_YES)
        return (struct other_format){
            "a tar", "send it as the whole body of a request, not inside another tar or a form"};
    for (int i = 0; i < LENGTH(lookalikes); i++)
        if (has_signature(data, size, lookalikes[i].start) &&
            has_signature(data, size, lookalikes[i].signature))
            return lookalikes[i].format;
    return (struct other_format){0};
}

static bool is_color_depth(int bits) {
    return bits == 15 || bits == 16 || bits == 24 || bits == 32;
}

/* It has no signature, but few values make sense in its header. */
static bool is_targa(const uint8_t *data, size_t size) {
    if (size < 18 || data[1] > 1 || data[17] >> 6) return false;
    bool has_palette = data[1] && is_color_depth(data[7]);
    if (!has_palette && (data[1] || memcmp(data + 3, "\0\0\0\0", 4) != 0)) return false;
    int kind = data[2] & ~8;
    return kind >= 1 && kind <= 3 && (kind != 1 || has_palette) && (data[12] || data[13]) &&
           (data[14] || data[15]) && (data[16] == 1 || data[16] == 8 || is_color_depth(data[16]));
}

static bool is_transport_stream(const uint8_t *data, size_t size) {
    enum { PACKET = 188, SYNC = 0x47 };
    for (size_t at = 0; at <= (size_t)3 * PACKET; at += PACKET)
        if (at >= size || data[at] != SYNC) return false;
    return true;
}

struct other_format other_format(const uint8_t *data, size_t size) {
    enum { TEXT_SAMPLE_BYTES = 256, SVG_PROLOGUE_BYTES = 1024 };
    for (int i = 0; i < LENGTH(others); i++)
        if (has_signature(data, size, others[i].signature)) return others[i].format;
    if (slice_is_text(slice_take(&(struct slice){(const char *)data, size}, TEXT_SAMPLE_BYTES))) {
        size_t start = size < SVG_PROLOGUE_BYTES ? size : SVG_PROLOGUE_BYTES;
        bool is_svg = size && memmem(data, start, "<svg", 4) && !memmem(data, start, "<html", 5);
        return (struct other_format){is_svg ? "an SVG" : "text"};
    }
    if (is_targa(data, size)) return (struct other_format){"a Targa image (TGA)"};
    if (is_transport_stream(data, size)) return (struct other_format)READ_VIDEO(" (MPEG-TS)");
    return (struct other_format){0};
}

enum status other_format_refuse(struct other_format format, struct error *error) {
    return FAIL(error, ST_UNSUPPORTED_FORMAT, "the file looks like %s; %s",
                format.name ? format.name : "an unknown format",
                format.remedy
                    ? format.remedy
                    : "send the bytes of an image (JPEG, PNG, WebP, TIFF, BMP, "
                      "GIF, PNM, HEIC, AVIF, JPEG XL or JPEG 2000) or of an array (.npy, .npz or "
                      "safetensors), as in curl "
                      "--data-binary @photo.jpg, or many such files as a tar or a multipart form");
}
