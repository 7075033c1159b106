"""Small tables and image files, and the calls that open them."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unskew.data.opening import finish, open_folder, open_table
from unskew.data.predictions import read_predictions
from unskew.data.settings import DataSettings, PredictionSettings

INPUTS = Path(__file__).parents[1] / "inputs"


def unsplit(path, labelled=True, **flags):
    """The rows as the flags shape them, before any split is made."""
    opener = open_folder if Path(path).is_dir() else open_table
    return opener(DataSettings(data=str(path), **flags), labelled=labelled)


def opened(path, labelled=True, **flags):
    return finish(unsplit(path, labelled, **flags), DataSettings(data=str(path), **flags), labelled=labelled)


def judged(source, **flags):
    return read_predictions(source, PredictionSettings(**flags))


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


def png(path, width, height, depth, colour_type, lines):
    """A PNG written from its specification, since Pillow writes neither 16-bit colour nor a false size."""
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + line for line in lines)),
        b"IEND": b"",
    }
    framed = (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def colour_tiff(path, values, order, deflated):
    """A TIFF of 16-bit RGB in one strip, in the byte order < or >."""
    strip = values.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if deflated else strip
    strip += b"\0" * (len(strip) % 2)
    height, width, _ = values.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflated else 1, 262: 2, 273: 8, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    path.write_bytes(head + strip + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))
    return path
