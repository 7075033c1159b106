"""Small tables and image files, and the calls that open them."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unskew.data.settings import DataSettings, ModelColumns
from unskew.datasets.opening import finish, open_folder, open_table
from unskew.io.predictions import open_predictions, read_audited, read_predictions

INPUTS = Path(__file__).parents[1] / "inputs"


def unsplit(path, labelled=True, **flags):
    """The rows as the flags shape them, before any split is made."""
    opener = open_folder if Path(path).is_dir() else open_table
    return opener(DataSettings(data=str(path), **flags), labelled=labelled)


def opened(path, labelled=True, **flags):
    return finish(unsplit(path, labelled, **flags), DataSettings(data=str(path), **flags), labelled=labelled)


def judged(source, **flags):
    settings = ModelColumns(**flags)
    table = open_predictions(source, settings.models[0], lambda _: None)
    return read_predictions(read_audited(table, settings), settings.models[0])


def scans(folder, sizes=(50, 10, 10, 30), **columns):
    """A table with these numbers of rows healthy in North, healthy in South, sick in North and sick in South."""
    frame = pd.DataFrame(
        {
            "path": [f"{row:04d}.png" for row in range(sum(sizes))],
            "label": np.repeat(["healthy", "healthy", "sick", "sick"], sizes),
            "hospital": np.repeat(["North", "South", "North", "South"], sizes),
            **columns,
        }
    )
    frame.to_csv(folder / "scans.csv", index=False)
    return folder / "scans.csv"


def noise(seed, shape=(8, 8, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def picture(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)
    return path


def pictures(folder, names):
    """A different image at each of these paths."""
    return [picture(folder / name, noise(seed)) for seed, name in enumerate(names)]


def dicom(path, stored, photometric="MONOCHROME2", bits=16, **tags):
    from pydicom import Dataset
    from pydicom.uid import SecondaryCaptureImageStorage

    file = Dataset()
    file.SOPClassUID = SecondaryCaptureImageStorage
    file.set_pixel_data(stored, photometric, bits)
    file.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def png(path, width, height, depth, colour_type, lines, before=None, after=None):
    """A PNG written from its specification, since Pillow writes neither 16-bit colour nor a false size."""
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        **(before or {}),
        b"IDAT": zlib.compress(b"".join(b"\0" + line for line in lines)),
        **(after or {}),
        b"IEND": b"",
    }
    framed = (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def colour_tiff(path, values, order, deflated, planar=False, tags=None):
    """A TIFF of 16-bit samples, in the byte order < or >. It has one strip, or one per channel if it is planar."""
    strips = [part.astype(f"{order}u2").tobytes() for part in (np.moveaxis(values, 2, 0) if planar else [values])]
    strips = [zlib.compress(strip) if deflated else strip for strip in strips]
    sizes = [len(strip) for strip in strips]
    height, width, bands = values.shape
    stated = {256: width, 257: height, 258: [16] * bands, 259: 8 if deflated else 1, 262: 2 if bands > 1 else 1}
    stated |= {273: np.cumsum([8, *sizes[:-1]]), 277: bands, 279: sizes, 284: 1 + planar} | (tags or {})
    body, entries = b"".join(strips), b""
    for tag, value in sorted(stated.items()):
        packed = np.array(value, dtype=f"{order}u2").tobytes()
        inline = packed if len(packed) <= 4 else struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI4s", tag, 3, len(packed) // 2, inline)
        body += packed
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    path.write_bytes(head + body + struct.pack(f"{order}H", len(stated)) + entries + bytes(4))
    return path
