"""Made-up tables and images in the layouts of three public data sets, at the paths that docs/data.md uses.

Every builder writes 120 small images and one table under `folder`, and returns the table's path. A positive image has a
bright square, and the attribute sets the background.
"""

import numpy as np
from PIL import Image

CHEXPERT_HEADER = (
    "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Enlarged Cardiomediastinum,Cardiomegaly,Lung Opacity,Lung Lesion,"
    "Edema,Consolidation,Pneumonia,Atelectasis,Pneumothorax,Pleural Effusion,Pleural Other,Fracture,Support Devices"
)
NIH_HEADER = (
    "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position,"
    "OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],"
)
CAMELYON_HEADER = ",patient,node,x_coord,y_coord,tumor,slide,center,split"


def chexpert(folder):
    """60 patients with two images each. Of 110 frontal ones, Edema is 1 in 50, 0 in 20, blank in 30 and -1 in 10."""
    lines = [CHEXPERT_HEADER]
    for row in range(120):
        patient, second = divmod(row, 2)
        edema = ("1.0", "", "1.0", "0.0", "1.0", "", "1.0", "0.0", "1.0", "", "-1.0", "1.0")[row % 12]
        side, view = ("Lateral", "") if row % 12 == 11 else ("Frontal", "AP" if patient % 5 < 3 else "PA")
        path = f"CheXpert-v1.0-small/train/patient{patient + 1:05d}/study{second + 1}/view1_{side.lower()}.jpg"
        _draw(folder / path, row, marked=edema == "1.0", background=90 if view == "AP" else 50)
        lines.append(
            f"{path},{('Female', 'Male')[patient % 2]},{25 + patient},{side},{view},,,,,,{edema},,,,0.0,,,,1.0"
        )
    return _write(folder / "CheXpert-v1.0-small/train.csv", lines)


def nih(folder):
    """40 patients with three images each, in three folders. 60 images list Effusion, 40 of them beside others."""
    lines = [NIH_HEADER]
    findings = ("No Finding", "Effusion", "Mass", "Edema|Effusion", "Atelectasis|Edema", "Effusion|Mass|Nodule")
    for row in range(120):
        patient, visit = divmod(row, 3)
        name, view = f"{patient + 1:08d}_{visit:03d}.png", "AP" if patient % 5 < 2 else "PA"
        path = folder / f"nih/images_{row // 40 + 1:03d}/images/{name}"
        _draw(path, row, marked=row % 2 == 1, background=90 if view == "AP" else 50)
        person = f"{patient + 1},{30 + patient},{'FM'[patient // 2 % 2]}"
        lines.append(f"{name},{findings[row % 6]},{visit},{person},{view},2500,2048,0.168,0.168,")
    return _write(folder / "nih/Data_Entry_2017.csv", lines)


def camelyon(folder):
    """Five centres with 24 patches each, from three patients a centre. Half of each patient's patches are tumour."""
    lines = [CAMELYON_HEADER]
    for row in range(120):
        slide, center, tumor = row // 8, row // 24, row % 2
        patient, node, x, y = f"{20 * center + slide % 3:03d}", slide % 5, 3328 + 32 * row, 21792
        case = f"patient_{patient}_node_{node}"
        path = folder / f"camelyon17_v1.0/patches/{case}/patch_{case}_x_{x}_y_{y}.png"
        _draw(path, row, marked=tumor == 1, background=(120, 40 + 10 * center, 110))
        lines.append(f"{row},{patient},{node},{x},{y},{tumor},{slide},{center},{int(row % 10 == 0)}")
    return _write(folder / "camelyon17_v1.0/metadata.csv", lines)


def _draw(path, seed, *, marked, background):
    shape = (16, 16, *np.shape(background))
    image = np.random.default_rng(seed).integers(0, 30, shape) + np.array(background)
    image[4:12, 4:12] += 100 * marked
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.astype(np.uint8)).save(path)


def _write(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path
