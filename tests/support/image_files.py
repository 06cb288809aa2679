"""Writers for the kinds of TIFF, BMP, PNG and PNM that Pillow cannot write."""

import struct
import zlib

import numpy as np

WIDTH, HEIGHT, COMPRESSION, ORIENTATION, SAMPLES = 256, 257, 259, 274, 277
COLOR_MAP, TILE_WIDTH, TILE_HEIGHT, EXTRA_SAMPLES, SUBSAMPLING = 320, 322, 323, 338, 530
MIN_IS_WHITE, GRAY, RGB, PALETTE, CMYK, YCBCR, LAB = 0, 1, 2, 3, 5, 6, 8


def pack_rows(rows, bits):
    """Each row of samples, from the top bit down, in whole bytes."""
    spread = rows[..., None].astype(np.uint32) >> np.arange(bits - 1, -1, -1) & 1
    return np.packbits(spread.reshape(len(rows), -1).astype(np.uint8), axis=1)


def tiff_blocks(samples, tile, planar):
    columns, rows = tile or (samples.shape[1], 7)
    for plane in np.split(samples, samples.shape[2], 2) if planar else [samples]:
        for y in range(0, samples.shape[0], rows):
            for x in range(0, samples.shape[1], columns):
                block = plane[y : y + rows, x : x + columns]
                if tile:
                    missing = (0, rows - block.shape[0]), (0, columns - block.shape[1]), (0, 0)
                    block = np.pad(block, missing)
                yield block.reshape(len(block), -1)


def tiff(samples, photometric, bits=None, tile=None, planar=False, deflate=False, tags=None):
    """The samples' type gives the file's, and its byte order. The directory comes first."""
    samples = np.atleast_3d(samples)
    order = ">" if samples.dtype.byteorder == ">" else "<"
    height, width, count = samples.shape
    blocks = [
        (pack_rows(block, bits) if bits else block.astype(samples.dtype)).tobytes()
        for block in tiff_blocks(samples, tile, planar)
    ]
    blocks = [zlib.compress(block) if deflate else block for block in blocks]
    pixels_at = 4096
    offsets = pixels_at + np.cumsum([0, *map(len, blocks[:-1])])
    fields = {
        WIDTH: width,
        HEIGHT: height,
        258: [bits or samples.itemsize * 8] * count,
        COMPRESSION: 8 if deflate else 1,
        262: photometric,
        SAMPLES: count,
        284: 1 + planar,
        339: [" uif".index(samples.dtype.kind)] * count,
    }
    if tile:
        fields |= {TILE_WIDTH: tile[0], TILE_HEIGHT: tile[1], 324: offsets}
    else:
        fields |= {278: 7, 273: offsets}
    fields |= {325 if tile else 279: list(map(len, blocks))} | (tags or {})

    head = struct.pack(f"{order}2sHIH", b"MM" if order == ">" else b"II", 42, 8, len(fields))
    arrays_at, arrays = len(head) + 12 * len(fields) + 4, b""
    for tag, values in sorted(fields.items()):
        short = np.max(values) < 65536
        data = np.array(values, order + ("u2" if short else "u4")).tobytes()
        if len(data) > 4:
            data, arrays = struct.pack(f"{order}I", arrays_at + len(arrays)), arrays + data
        head += struct.pack(f"{order}HHI4s", tag, 3 if short else 4, np.size(values), data)
    assert arrays_at + len(arrays) <= pixels_at
    return (head + bytes(4) + arrays).ljust(pixels_at, b"\0") + b"".join(blocks)


def bmp(width, height, bits, pixels, compression=0, table=b"", core=False):
    """pixels is bytes, or an array of rows to pad. table is the palette or the masks."""
    if isinstance(pixels, np.ndarray):
        pixels = b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in pixels)
    if core:
        header = struct.pack("<IHHHH", 12, width, height, 1, bits)
    else:
        header = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, compression)
    offset = 14 + len(header) + len(table)
    return struct.pack("<2sI4xI", b"BM", offset + len(pixels), offset) + header + table + pixels


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def pnm(kind, samples, white=None):
    header = f"P{kind} # a comment\r\n{samples.shape[1]}\t{samples.shape[0]}\n"
    header += f"{white}\n" if white else ""
    if kind <= 3:
        return (header + ("" if kind == 1 else " ").join(map(str, samples.flat))).encode()
    return header.encode() + samples.astype(">u2" if white > 255 else "u1").tobytes()
