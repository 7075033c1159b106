"""The photographs of the frost corruption (Hendrycks and Dietterich 2019)."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from unskew.datasets.download import Remote, fetch_files
from unskew.errors import UnskewError

_SOURCE = "https://raw.githubusercontent.com/hendrycks/robustness/master/ImageNet-C/create_c"
REMOTES = (
    Remote(f"{_SOURCE}/frost1.png", "sha256:ff9f907860bd7a835d459e32f9d588062b7f61ee267343cc7222b56753a14755"),
    Remote(f"{_SOURCE}/frost2.png", "sha256:fe211a89b336999c207a852ce05818d4545d0b57c5beadd824b4cc9d9a9b6137"),
    Remote(f"{_SOURCE}/frost3.png", "sha256:2d0d50b4a9bb213f38b024ef7768731bb83cc08d2f26b5766bbc167cdfa0e504"),
    Remote(f"{_SOURCE}/frost4.jpg", "sha256:3f8b91ca1a9fa7167b09e773da53f5ae60d0a1fd88f02a783f6e328a72887f6e"),
    Remote(f"{_SOURCE}/frost5.jpg", "sha256:5fc6a19df4a429ba68abdcc8f8a4278d4c9f81c9ccafd2c92ab0c8cf8992ebd2"),
)
SHRINK = 5


def find_photographs(root: Path, cifar_folder: Path) -> list[Path]:
    """Find or download the five files. If `root` is CIFAR-10's own folder, also look next to it."""
    folders = [folder / "frost" for folder in (root, *cifar_folder.parents[:2])]
    return fetch_files(REMOTES, next((folder for folder in folders if (folder / REMOTES[0].name).exists()), folders[0]))


def read_photograph(path: Path, crop: int) -> NDArray[np.float32]:
    """Return a photograph at a fifth of its size, as RGB in [0, 1]."""
    try:
        with Image.open(path) as image:
            pixels = np.asarray(image.convert("RGB"))
    except OSError as error:
        raise UnskewError(f"{path} cannot be read ({error}). Delete it to have it downloaded again.") from error
    # The reference code resizes bilinearly without antialiasing, which keeps the middle pixel of every five.
    small = pixels[SHRINK // 2 :: SHRINK, SHRINK // 2 :: SHRINK]
    if min(small.shape[:2]) < crop:
        raise UnskewError(f"{path} is too small to be the published photograph. Delete it to have it downloaded again.")
    return (small / 255).astype(np.float32)
