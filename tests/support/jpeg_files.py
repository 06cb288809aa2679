"""JPEGs that Pillow does not write: with what cameras attach, and arithmetic-coded."""

import base64
import struct

from support.pictures import encode, scene

END = b"\xff\xd9"
SCAN = b"\xff\xda"

# Both are libjpeg's, and progressive. The first is 4096x4096 pixels of level 128, and the second
# has restart markers.
BLANK_ARITHMETIC = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIs"
    "IxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/ygALCBAAEAABAREA/8wABAAQ/9oACAEBAAAAAUvG/8wABBAF/9oACAEB"
    "AAEFAqXj/8wABBAF/9oACAEBAAY/AqXj/8wABBAF/9oACAEBAAE/IaXj/9oACAEBAAAAEEvG/8wABBAF/9oACAEB"
    "AAE/EKXj/9k="
)
SMALL_ARITHMETIC = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIs"
    "IxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/ygALCAAgADABAREA/8wABAAQ/90ABAAE/9oACAEBAAAAAf8AnED/0P8A"
    "lkD/0f8AlWT/0v8AnB/w/9P/AKWzD//U/wCkcaz/zAAEEAX/2gAIAQEAAQUCwP/QwP/RwP/SwP/TwP/U/kD/zAAE"
    "EAX/2gAIAQEABj8CwP/QwP/RwP/SwP/TwP/UwP/MAAQQBf/aAAgBAQABPyFeEvb/0JGknaD/0Rg0oOD/0lFj1HD/"
    "0589xSD/1I9hRSAtsP/aAAgBAQAAABBg/9DQ/9FA/9LA/9P/1P/MAAQQBf/aAAgBAQABPxC+qd3BzaKkXqvzcawk"
    "cS8Xt3swgP/Q8CmbTeuI6i71uly+zUW55NPw/9GPdVwYhBMiOKv8vwJdEN9GZrwOOrj/0hv+rkvE5IChtNwiOLNx"
    "u8udZr9k4EmY/9M4naV2VPXG6Imj6UXGz3NEVMGeHED/1NZCidR1aBpyyvSvZ87hk9nsI9i3zYlZMP/Z"
)


def photo(seed=0, size=(64, 48), **options):
    return encode(scene(*size, seed), "JPEG", **options)


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def with_segment(file, marker, content):
    return file[:2] + segment(marker, content) + file[2:]


def with_index(first, *others, kind=0):
    """`first` with a Multi-Picture index that lists the others, which are not appended."""
    entries = struct.pack(">III4x", kind or 0x030000, len(first), 0)
    for other in others:
        entries += struct.pack(">III4x", kind, len(other), 1)
    directory = struct.pack(">4sIHHHII", b"MM\0*", 8, 2, 0xB001, 4, 1, 1 + len(others))
    directory += struct.pack(">HHII4x", 0xB002, 7, len(entries), 38)
    return with_segment(first, 0xE2, b"MPF\0" + directory + entries)


def with_xmp(file, text):
    return with_segment(file, 0xE1, b"http://ns.adobe.com/xap/1.0/\0" + text.encode())


def video(payload):
    def box(kind, content):
        return struct.pack(">I4s", len(content) + 8, kind) + content

    return box(b"ftyp", b"mp42\0\0\0\0isommp42") + box(b"mdat", payload) + box(b"moov", bytes(40))


def samsung_trailer(payload):
    block = struct.pack("<HHI", 0, 0x0AB1, 10) + b"DualShot_1" + payload
    return block + b"SEFH" + struct.pack("<6I", 107, 1, 0, len(block), len(block), 24) + b"SEFT"


def hollow(side, *scans, process=0xCA):
    """A gray frame whose scans hold no data. Each is its range of coefficients, and its bits."""
    frame = segment(process, struct.pack(">BHHB", 8, side, side, 1) + b"\1\x11\0")
    headers = b"".join(segment(0xDA, bytes([1, 1, 0, *scan])) for scan in scans)
    return b"\xff\xd8" + segment(0xDB, b"\0" + b"\1" * 64) + frame + headers + END
