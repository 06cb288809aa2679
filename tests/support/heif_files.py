"""Writes the HEIC and AVIF files that no encoder does, round pictures that one has coded."""

import struct
from dataclasses import dataclass, field

HEIC, AVIF = b"heic", b"avif"
ALPHA = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha"


def box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


def full_box(kind, body, version=0, flags=0):
    return box(kind, struct.pack(">I", version << 24 | flags) + body)


def box_in(data, kind):
    start = data.index(kind) - 4
    return data[start : start + struct.unpack_from(">I", data, start)[0]]


@dataclass
class Item:
    kind: bytes
    data: bytes
    size: tuple = None
    properties: list = field(default_factory=list)
    links: dict = field(default_factory=dict)  # from a reference's type to the items' numbers
    hidden: bool = False


def coded(file, **changes):
    """The one picture of a file from an encoder."""
    kind, setup = (b"av01", b"av1C") if AVIF in file[:16] else (b"hvc1", b"hvcC")
    size = struct.unpack_from(">II", box_in(file, b"ispe"), 12)
    properties = [box_in(file, name) for name in (setup, b"pixi", b"colr") if name in file]
    fields = {"kind": kind, "data": box_in(file, b"mdat")[8:], "size": size}
    return Item(**fields | {"properties": properties} | changes)


def role(name):
    return full_box(b"auxC", name + b"\0")


def grid(size, columns, tiles, stated=None):
    data = struct.pack(">2xBBHH", len(tiles) // columns - 1, columns - 1, *size)
    return Item(b"grid", data, stated or size, links={b"dimg": tiles})


def overlay(size, layers, stated=None):
    data = struct.pack(">10xHH", *size) + bytes(4 * len(layers))
    return Item(b"iovl", data, stated or size, links={b"dimg": layers})


def heif(brand, *items, groups=b""):
    """Items are numbered from 1, and the first is the primary one."""
    entries = links = uses = b""
    properties = []
    for number, item in enumerate(items, 1):
        entries += full_box(b"infe", struct.pack(">H2x4sx", number, item.kind), 2, item.hidden)
        for kind, to in item.links.items():
            links += box(kind, struct.pack(f">{len(to) + 2}H", number, len(to), *to))
        own = [full_box(b"ispe", struct.pack(">II", *item.size))] if item.size else []
        own += item.properties
        properties += [each for each in dict.fromkeys(own) if each not in properties]
        uses += struct.pack(">HB", number, len(own)) + bytes(properties.index(p) + 1 for p in own)
    count = struct.pack(">H", len(items))
    start = box(b"ftyp", brand + bytes(4) + b"mif1miaf" + brand)

    def meta(offset):
        places = b""
        for number, item in enumerate(items, 1):
            places += struct.pack(">H2xHII", number, 1, offset, len(item.data))
            offset += len(item.data)
        tables = box(b"ipco", b"".join(properties)) + full_box(b"ipma", bytes(2) + count + uses)
        parts = [
            full_box(b"hdlr", struct.pack("4x4s13x", b"pict")),
            full_box(b"pitm", b"\0\1"),
            full_box(b"iloc", b"\x44\0" + count + places),
            full_box(b"iinf", count + entries),
            links and full_box(b"iref", links),
            box(b"iprp", tables),
            groups and box(b"grpl", groups),
        ]
        return full_box(b"meta", b"".join(parts))

    data = b"".join(item.data for item in items)
    return start + meta(len(start) + len(meta(0)) + 8) + box(b"mdat", data)
