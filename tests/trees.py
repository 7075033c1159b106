"""Small stand-ins for the benchmarks' downloads, each in its published layout.

Every builder writes under `root`, and returns `root`, which then serves as `--root`.
"""

import gzip
import io
import pickle
import struct

import numpy as np
import pandas as pd
from PIL import Image

# Rows of (first class, first value), (first, second), (second, first), (second, second), by split.
WATERBIRDS_GROUPS = ((16, 4, 3, 12), (4, 4, 4, 4), (4, 4, 4, 4))
CELEBA_GROUPS = ((50, 20, 12, 3), (4, 4, 4, 4), (4, 4, 4, 4))
CELEBA_COLUMNS = ("5_o_Clock_Shadow", "Blond_Hair", "Male", "Smiling", "Wearing_Hat")


def mnist_tree(root, train=300, test=100, folder="mnist", zipped=True):
    """Row i of each part is the digit i % 10, drawn as a white bar whose height tells the digit."""
    (root / folder).mkdir(parents=True, exist_ok=True)
    for part, count in (("train", train), ("t10k", test)):
        digits = (np.arange(count) % 10).astype(np.uint8)
        images = np.random.default_rng(count).integers(0, 40, (count, 28, 28), dtype=np.uint8)
        for image, digit in zip(images, digits, strict=True):
            image[4 + 2 * digit : 6 + 2 * digit, 4:24] = 255
        for name, array in ((f"{part}-images-idx3-ubyte", images), (f"{part}-labels-idx1-ubyte", digits)):
            content = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()
            path = root / folder / (f"{name}.gz" if zipped else name)
            path.write_bytes(gzip.compress(content, 1) if zipped else content)
    return root


def cifar10_images(count):
    """Images and classes: row i is of class i % 10, and is noise with a bright bar whose height tells the class."""
    classes = np.arange(count) % 10
    images = np.random.default_rng(count).integers(40, 140, (count, 32, 32, 3), dtype=np.uint8)
    for image, index in zip(images, classes, strict=True):
        image[3 * index : 3 * index + 3] = (250, 220, 190)
    return images, classes


def cifar10_tree(root, train=200, test=100, layout="parquet", frost=True):
    """`cifar10_images` as "parquet" or as "batches", with the frost photographs unless told otherwise."""
    folder = root / "cifar10" / {"parquet": "plain_text", "batches": "cifar-10-batches-py"}[layout]
    folder.mkdir(parents=True, exist_ok=True)
    for part, count in (("train", train), ("test", test)):
        images, classes = cifar10_images(count)
        if layout == "parquet":
            cells = [{"bytes": _encode(image, "PNG"), "path": None} for image in images]
            pd.DataFrame({"img": cells, "label": classes}).to_parquet(folder / f"{part}-00000-of-00001.parquet")
            continue
        names = [f"data_batch_{number}" for number in range(1, 6)] if part == "train" else ["test_batch"]
        for name, rows in zip(names, np.array_split(np.arange(count), len(names)), strict=True):
            batch = {b"data": images[rows].transpose(0, 3, 1, 2).reshape(-1, 3072), b"labels": classes[rows].tolist()}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    return frost_tree(root) if frost else root


def frost_tree(root):
    """Five pale photographs. The PNGs have alpha, as the real ones do."""
    (root / "frost").mkdir(parents=True, exist_ok=True)
    for number, suffix in enumerate(("png", "png", "png", "jpg", "jpg"), start=1):
        pixels = np.random.default_rng(number).integers(120, 256, (18, 22, 4 if suffix == "png" else 3), dtype=np.uint8)
        photograph = Image.fromarray(pixels).resize((220, 180), Image.Resampling.NEAREST)
        photograph.save(root / "frost" / f"frost{number}.{suffix}")
    return root


def waterbirds_tree(root, groups=WATERBIRDS_GROUPS, folder="waterbirds/waterbird_complete95_forest2water2"):
    """The classes are landbird and waterbird, and the values land and water."""
    lines = ["img_id,img_filename,y,split,place,place_filename"]
    for number, (split, bird, place) in enumerate(_rows(groups), start=1):
        name = f"{('010.Red_winged_Blackbird', '002.Laysan_Albatross')[bird]}/Bird_{number:04d}.jpg"
        _save_scene(root / folder / name, bird, place, number)
        lines.append(f"{number},{name},{bird},{split},{place},/o/ocean/{number:08d}.jpg")
    (root / folder / "metadata.csv").write_text("\n".join(lines) + "\n")
    return root


def celeba_tree(root, groups=CELEBA_GROUPS, layout="official", images=True):
    """In the "official" or the "kaggle" layout. The classes are not blond and blond, and the values female and male."""
    folder = root / "celeba"
    pictures = folder / ("img_align_celeba" if layout == "official" else "img_align_celeba/img_align_celeba")
    pictures.mkdir(parents=True, exist_ok=True)
    annotations, partition = [], []
    for number, (split, blond, male) in enumerate(_rows(groups), start=1):
        name = f"{number:06d}.jpg"
        if images:
            _save_scene(pictures / name, blond, male, number)
        annotations.append([name, *("1" if bit else "-1" for bit in (0, blond, male, number % 2, number % 3 == 0))])
        partition.append([name, str(split)])
    if layout == "official":
        lines = [str(len(annotations)), " ".join(CELEBA_COLUMNS) + " "]
        lines += [" ".join(cell.rjust(2) for cell in row) for row in annotations]
        (folder / "list_attr_celeba.txt").write_bytes("".join(f"{line}\r\n" for line in lines).encode())
        (folder / "list_eval_partition.txt").write_text("".join(f"{name} {split}\n" for name, split in partition))
    else:
        tables = {
            "list_attr_celeba.csv": pd.DataFrame(annotations, columns=["image_id", *CELEBA_COLUMNS]),
            "list_eval_partition.csv": pd.DataFrame(partition, columns=["image_id", "partition"]),
        }
        for name, table in tables.items():
            table.to_csv(folder / name, index=False)
    return root


def mimic_cxr_tree(root, patients=40, folder="mimic-cxr", patient_folder="mimic-cxr"):
    """Each patient has a study with no finding (PA and lateral views) and one with a finding (AP).

    The patients' ages go round 35, 89, 90, 91. One more patient has no age, and one more study has no label.
    """
    images, studies, people = [], [], []
    for patient in range(patients + 1):
        subject, age = (10 + patient % 10) * 1_000_000 + patient, (35, 89, 90, 91)[patient % 4]
        if patient < patients:
            people.append((subject, "FM"[patient % 2], age))
        visits = [(1.0, ["PA", "LATERAL"]), (None, ["AP"])] + [("unread", ["PA"])] * (patient == 0)
        for visit, (no_finding, views) in enumerate(visits):
            study = 50_000_000 + 10 * patient + visit
            if no_finding != "unread":
                studies.append((subject, study, None if no_finding else 1.0, no_finding))
            for view in views:
                dicom = f"{study:08x}-{len(images):08x}"
                images.append((dicom, subject, study, view))
                path = root / folder / f"files/p{str(subject)[:2]}/p{subject}/s{study}/{dicom}.jpg"
                _save_scene(path, visit == 0, age >= 90, len(images), mode="L")
    (root / patient_folder).mkdir(parents=True, exist_ok=True)
    for name, rows, columns in (
        (f"{folder}/mimic-cxr-2.0.0-metadata.csv.gz", images, ["dicom_id", "subject_id", "study_id", "ViewPosition"]),
        (f"{folder}/mimic-cxr-2.0.0-chexpert.csv.gz", studies, ["subject_id", "study_id", "Edema", "No Finding"]),
        (f"{patient_folder}/patients.csv.gz", people, ["subject_id", "gender", "anchor_age"]),
    ):
        pd.DataFrame(rows, columns=columns).to_csv(root / name, index=False)
    return root


def _rows(groups):
    for split, sizes in enumerate(groups):
        for group, size in enumerate(sizes):
            yield from [(split, *divmod(group, 2))] * size


def _save_scene(path, label, attribute, seed, mode="RGB"):
    """The background's colour tells the attribute, and a square in the middle the label."""
    pixels = np.random.default_rng(seed).integers(0, 40, (40, 32, 3), dtype=np.uint8)
    pixels[..., 2 if attribute else 1] += 150
    pixels[14:26, 10:22] = 240 if label else 10
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path)


def _encode(pixels, file_format):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, file_format)
    return content.getvalue()
