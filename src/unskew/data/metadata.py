"""Rewriting an image file in memory without its metadata, for files whose metadata makes Pillow fail."""

import io
import struct
from typing import Any

from PIL.TiffImagePlugin import ImageFileDirectory_v2

_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"sBIT", b"IDAT", b"IEND")
# The TIFF tags that give the size, depth, orientation, compression and position of the samples.
TIFF_PIXEL_TAGS = {*range(256, 260), 262, 266, 273, 274, 277, 278, 279, 281, 284, 292, 293, 317, 320}
TIFF_PIXEL_TAGS |= {*range(322, 326), 338, 339, 347, 530}


def strip_metadata(data: bytes) -> tuple[bytes, bytes]:
    """Return the file without its metadata and, separately, its EXIF block, which may hold the orientation."""
    if data.startswith(b"\x89PNG"):
        chunks = png_chunks(data)
        exif = next((chunk[8:-4] for chunk in chunks if chunk[4:8] == b"eXIf"), b"")
        return data[:8] + b"".join(chunk for chunk in chunks if chunk[4:8] in _PNG_PIXEL_CHUNKS), exif
    if data.startswith(b"\xff\xd8"):
        return _strip_jpeg(data)
    if data.startswith((b"II", b"MM")):
        return with_tiff_tags(data, _tiff_tags(data)), b""
    # AVIF: the decoder ignores an item of an unknown type, and the orientation is stored outside EXIF.
    return data.replace(b"Exif", b"none", 1) if data[4:8] == b"ftyp" else data, b""


def png_chunks(data: bytes) -> list[bytes]:
    """Split a PNG file into chunks, each with its length, type, body and checksum."""
    chunks, start = [], 8
    while start < len(data):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        chunks.append(data[start:end])
        start = len(data) if chunks[-1][4:8] == b"IEND" else end
    return chunks


def _tiff_tags(data: bytes) -> dict[int, Any]:
    """Return the tags that are needed to decode the first image of a TIFF file."""
    file, tags = io.BytesIO(data), ImageFileDirectory_v2(data[:16] if data[2] == 43 else data[:8])  # 43 is BigTIFF
    file.seek(tags.next)
    tags.load(file)
    return {tag: tags[tag] for tag in TIFF_PIXEL_TAGS if tag in tags}


def with_tiff_tags(data: bytes, tags: dict[int, Any]) -> bytes:
    """Return a TIFF file that has the same samples, described by `tags` alone."""
    order, file, entries = "<" if data.startswith(b"II") else ">", bytearray(data), b""
    for tag, value in sorted(tags.items()):
        values = value if isinstance(value, tuple | bytes) else (value,)
        kind, code = (7, "B") if isinstance(value, bytes) else (4, "I")
        packed = struct.pack(f"{order}{len(values)}{code}", *map(int, values))
        inline = packed if len(packed) <= 4 else struct.pack(f"{order}I", len(file))
        entries += struct.pack(f"{order}HHI4s", tag, kind, len(values), inline)
        file += packed
    file[2:8] = struct.pack(f"{order}HI", 42, len(file))
    return bytes(file + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))


def _strip_jpeg(data: bytes) -> tuple[bytes, bytes]:
    kept, exif, start = data[:2], b"", 2
    while data[start] == 0xFF and (marker := data[start + 1]) != 0xDA:  # 0xDA starts the compressed pixels
        segment = data[start : start + 2 + int.from_bytes(data[start + 2 : start + 4])]
        if segment[4:10] == b"Exif\0\0":
            exif = exif or segment[4:]
        elif not 0xE0 <= marker <= 0xEF or (marker == 0xEE and len(segment) >= 16):  # 0xEE names the colour space
            kept += segment
        start += len(segment)
    return kept + data[start:], exif
