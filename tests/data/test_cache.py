import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

from tests.data.builders import noise, picture, pictures
from unskew.errors import UnskewError
from unskew.images.cache import check_images, decode, is_gray, stream, typical_size
from unskew.images.sources import ImageArray, ImageFiles

pytestmark = pytest.mark.usefixtures("empty_cache")

# Decodes the files in argv[3:], logging each read to argv[2]. As "killed" it dies midway. Otherwise it holds each read
# until two processes have come as far as the cache.
SCRIPT = """
import os, sys, time
from pathlib import Path
import numpy as np
from unskew.images.cache import decode
from unskew.images.sources import ImageFiles

role, log = sys.argv[1], Path(sys.argv[2])

class Watched(ImageFiles):
    def fingerprint(self):
        log.with_suffix(f".{role}.arrived").touch()
        return super().fingerprint()

    def read(self, row, size):
        if role == "killed":
            os._exit(9)
        deadline = time.monotonic() + 60
        while len(list(log.parent.glob("*.arrived"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        with log.open("a") as file:
            file.write(f"{row}\\n")
        return super().read(row, size)

pixels = decode(Watched(np.array(sys.argv[3:], dtype=object)), 8)
print(pixels[np.arange(len(pixels))].sum())
"""


def source(paths):
    return ImageFiles(np.array([str(path) for path in paths], dtype=object))


def start(role, log, paths):
    return subprocess.Popen([sys.executable, "-c", SCRIPT, role, log, *paths], stdout=subprocess.PIPE, text=True)


def entries(cache):
    return [path.name for path in (cache / "images").iterdir() if path.suffix != ".lock"]


@pytest.fixture
def paths(tmp_path):
    return pictures(tmp_path, [f"{row}.bmp" for row in range(5)])


def test_each_row_gets_its_own_image_across_batches(tmp_path):
    pixels = decode(source(pictures(tmp_path, [f"{row}.bmp" for row in range(131)])), 8)
    assert len(pixels) == 131
    assert (pixels[[130, 0, 127, 128]] == [noise(130), noise(0), noise(127), noise(128)]).all()


def test_mixed_sizes_come_out_at_one_size(tmp_path):
    shapes = [(5, 30), (40, 9, 3), (12, 12, 4)]
    images = source([picture(tmp_path / f"{row}.png", noise(0, shape)) for row, shape in enumerate(shapes)])
    assert decode(images, 6)[[0, 1, 2]].shape == (3, 6, 6, 3)
    assert typical_size(images) == 9


def test_a_second_call_reads_no_file(paths, monkeypatch):
    decode(source(paths), 8)
    monkeypatch.delattr(ImageFiles, "read")
    assert (decode(source(paths), 8)[[3]] == noise(3)).all()


def test_another_size_or_order_is_another_entry(paths):
    decode(source(paths), 8)
    assert decode(source(paths), 4)[[0]].shape == (1, 4, 4, 3)
    assert (decode(source(paths[::-1]), 8)[[0]] == noise(4)).all()


def test_a_changed_image_is_not_served_even_at_its_old_size_and_date(paths):
    decode(source(paths), 8)
    old = paths[2].stat()
    while paths[2].stat().st_ctime_ns == old.st_ctime_ns:  # the file system's clock ticks coarsely
        picture(paths[2], noise(99))
        os.utime(paths[2], ns=(old.st_atime_ns, old.st_mtime_ns))
    assert paths[2].stat().st_size == old.st_size
    assert (decode(source(paths), 8)[[2]] == noise(99)).all()


def test_a_deleted_image_is_not_served(paths):
    decode(source(paths), 8)
    paths[1].unlink()
    with pytest.raises(UnskewError, match=r"1\.bmp: there is no such file"):
        decode(source(paths), 8)


def test_truncated_and_missing_files_are_named_together_and_nothing_is_cached(paths, tmp_path, empty_cache):
    cut = picture(tmp_path / "cut.jpg", noise(0, (64, 64, 3)))
    cut.write_bytes(cut.read_bytes()[:-500])
    with pytest.raises(UnskewError, match=r"2 of 7 images cannot be read:\n.*cut\.jpg.*\n.*gone\.png"):
        decode(source([cut, *paths, tmp_path / "gone.png"]), 8)
    assert entries(empty_cache) == []


@pytest.mark.parametrize("call", [lambda images: decode(images, 8), typical_size])
def test_when_every_file_is_missing_the_root_is_blamed(tmp_path, call):
    with pytest.raises(UnskewError, match="Give --root"):
        call(source([tmp_path / "a.png", tmp_path / "b.png"]))


def test_an_interrupted_build_leaves_nothing(paths, empty_cache):
    class Interrupted(ImageFiles):
        def read(self, row, size):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        decode(Interrupted(source(paths).paths), 8)
    assert entries(empty_cache) == []


def test_what_a_killed_build_left_is_never_served_and_the_next_build_clears_it(paths, tmp_path, empty_cache):
    with start("killed", tmp_path / "reads", paths) as process:
        assert process.wait() == 9
    assert len(entries(empty_cache)) == 1
    pixels = decode(source(paths), 8)
    assert (pixels[[4]] == noise(4)).all()
    assert entries(empty_cache) == [pixels.key]


def test_two_processes_read_each_image_once_between_them(paths, tmp_path):
    processes = [start(role, tmp_path / "reads", paths) for role in ("first", "second")]
    sums = [int(process.communicate()[0]) for process in processes]
    assert sums == [sum(int(noise(row).sum()) for row in range(5))] * 2
    assert sorted((tmp_path / "reads").read_text().split()) == ["0", "1", "2", "3", "4"]


def test_a_disk_that_is_too_small_is_refused_before_anything_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=10**9))
    with pytest.raises(UnskewError, match=r"20,000 images at 224 px would take 3\.0 GB"):
        decode(source([tmp_path / "absent.png"] * 20_000), 224)


def test_a_stream_yields_every_row_once_and_caches_nothing(paths, empty_cache):
    batches = list(stream(source(paths), 8, batch_size=2))
    assert [rows.tolist() for rows, _ in batches] == [[0, 1], [2, 3], [4]]
    assert (np.concatenate([batch for _, batch in batches]) == [noise(row) for row in range(5)]).all()
    assert not empty_cache.exists()


def test_a_stream_names_the_bad_files_of_later_batches_too(paths, tmp_path):
    with pytest.raises(UnskewError, match=r"(?s)first\.png.*last\.png"):
        list(stream(source([tmp_path / "first.png", *paths, tmp_path / "last.png"]), 8, batch_size=2))


def test_a_check_lists_bad_files_and_gives_copies_one_digest(paths, tmp_path):
    check = check_images(source([paths[0], tmp_path / "gone.png", picture(tmp_path / "copy.png", noise(0)), paths[1]]))
    assert check.problems == [f"{tmp_path}/gone.png: there is no such file"]
    assert check.digests[0] == check.digests[2] != check.digests[3]
    assert check.digests[1] == b""


def test_gray_images_are_told_from_colour_ones(paths, tmp_path):
    assert is_gray(decode(source([picture(tmp_path / "gray.jpg", np.dstack([noise(0, (8, 8))] * 3))]), 8))
    assert not is_gray(decode(source(paths), 8))


def test_made_images_are_made_once_and_only_when_the_cache_lacks_them():
    calls = []

    def make():
        calls.append("made")
        return np.array([noise(0), noise(1), noise(2)])

    for _ in range(2):
        assert (decode(ImageArray("key", make, np.arange(3)).take(np.array([2, 0])), 8)[[0]] == noise(2)).all()
    assert calls == ["made"]


@pytest.mark.parametrize("kept", [None, 0, 16, 192])
def test_a_truncated_or_deleted_cache_file_is_rebuilt(paths, empty_cache, kept):
    first = decode(source(paths), 8)
    for file in list((empty_cache / "images" / first.key).iterdir()):
        if kept is None:
            file.unlink()
        else:
            file.write_bytes(file.read_bytes()[:kept])
        again = decode(source(paths), 8)
        assert (again[range(5)] == [noise(row) for row in range(5)]).all()
        assert again.digests.tolist() == first.digests.tolist()


def many_images():
    return noise(0, (100, 32, 32, 3))


def test_pickled_pixels_are_small_and_rebuild_their_cache_entry_when_indexed(empty_cache):
    pixels = decode(ImageArray("key", many_images, np.arange(100)), 32)
    assert (pixels[[7]] == many_images()[7]).all()
    pickled = cloudpickle.dumps(pixels)
    assert len(pickled) < 5_000  # the pixels take 307,200 bytes
    shutil.rmtree(empty_cache)
    copy = cloudpickle.loads(pickled)
    assert (len(copy), copy.size, copy.digests.tolist()) == (100, 32, pixels.digests.tolist())
    assert not empty_cache.exists()
    assert (copy[[99, 3]] == many_images()[[99, 3]]).all()


def test_pickled_pixels_refuse_images_that_have_changed(paths, empty_cache):
    pickled = cloudpickle.dumps(decode(source(paths), 8))
    shutil.rmtree(empty_cache)
    picture(paths[2], noise(99))
    with pytest.raises(UnskewError, match="images have changed"):
        cloudpickle.loads(pickled)[[0]]
