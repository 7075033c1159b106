"""Birds pasted on land or water (Sagawa et al. 2020; *Bridging*, appendix A.2)."""

from unskew.data.dataset import SPLITS, Data
from unskew.data.settings import DataSettings
from unskew.datasets.download import Remote, fetch_archive
from unskew.datasets.published import assemble, benchmark_root, decode, find, read_published

FOLDER = "waterbird_complete95_forest2water2"
WILDS_FOLDER = "waterbirds_v1.0"
# We know of no published hash of the archive. Its table is checked, and gzip's CRC covers the images.
REMOTE = Remote(
    f"https://nlp.stanford.edu/data/dro/{FOLDER}.tar.gz",
    "sha256:2f023b9dc371f6fbb82c7cb810ff0f03e19c54c8055a2e37517ae7bb56644362",
    checked_member="metadata.csv",
)


def load(settings: DataSettings) -> Data:
    root = benchmark_root(settings)
    folders = [f"waterbirds/{FOLDER}", f"waterbirds/{WILDS_FOLDER}", FOLDER, WILDS_FOLDER, "waterbirds"]
    path = find(root, folders, "metadata.csv") or fetch_archive(REMOTE, root / folders[0]) / "metadata.csv"
    table = read_published(path, ["img_filename", "y", "split", "place"])
    return assemble(
        settings.data,
        paths=table["img_filename"],
        splits=decode(table["split"], dict(zip("012", SPLITS, strict=True)), path),
        labels=decode(table["y"], {"0": "landbird", "1": "waterbird"}, path),
        attributes={"background": decode(table["place"], {"0": "land", "1": "water"}, path)},
        images=path.parent,
        positive="waterbird",
    )
