import hashlib
import io
import socket
import tarfile
from contextlib import contextmanager

import pytest

from tests.trees import cifar10_tree, mnist_tree, waterbirds_tree
from unskew import feedback
from unskew.datasets import cifar10, frost, mnist, waterbirds
from unskew.datasets.download import Remote, fetch_archive, fetch_files
from unskew.errors import UnskewError


def remote_of(server, path):
    return Remote(f"{server.url}/{path}", f"md5:{hashlib.md5((server.folder / path).read_bytes()).hexdigest()}")


def serve_file(server, content=b"pixels" * 50_000):
    (server.folder / "a.bin").write_bytes(content)
    return remote_of(server, "a.bin")


def serve_archive(server, name, kind=tarfile.REGTYPE):
    with tarfile.open(server.folder / "set.tar.gz", "w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "" if kind == tarfile.REGTYPE else "../outside"
        tar.addfile(member, io.BytesIO())
    return remote_of(server, "set.tar.gz")


def pack(folder, archive):
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        tar.add(folder, folder.name)


def left_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.suffix != ".lock")


@pytest.fixture
def served_waterbirds(server, tmp_path, monkeypatch):
    folder = waterbirds_tree(tmp_path / "original", folder=waterbirds.FOLDER) / waterbirds.FOLDER
    archive = server.folder / waterbirds.REMOTE.name
    pack(folder, archive)
    checksum = f"sha256:{hashlib.sha256((folder / 'metadata.csv').read_bytes()).hexdigest()}"
    monkeypatch.setattr(waterbirds, "REMOTE", Remote(f"{server.url}/{archive.name}", checksum, "metadata.csv"))
    return folder, archive


def test_a_file_is_downloaded_once_and_its_progress_adds_up(server, tmp_path):
    bars = []

    @contextmanager
    def tracker(description, total):
        steps = []
        yield steps.append
        bars.append((description, total, sum(steps)))

    remote = serve_file(server)
    with feedback.tracking_with(tracker):
        for _ in range(2):
            [path] = fetch_files([remote], tmp_path / "set")
    assert path.read_bytes() == b"pixels" * 50_000
    assert bars == [("Downloading a.bin", 300_000, 300_000)]
    assert server.asked == ["a.bin"]


def test_a_file_that_is_there_is_neither_checked_nor_written_beside(server, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.bin").write_bytes(b"my own copy")
    [path] = fetch_files([serve_file(server)], tmp_path / "set")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"my own copy"


@pytest.mark.parametrize("fault", ["checksum", "404", "connection failed"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, fault):
    remote = serve_file(server)
    if fault == "checksum":
        (server.folder / "a.bin").write_bytes(b"a login page")
    elif fault == "404":
        (server.folder / "a.bin").unlink()
    else:
        server.breaks_off = True
    with pytest.raises(UnskewError, match=fault) as caught:
        fetch_files([remote], tmp_path / "set")
    assert f"put these files in {tmp_path / 'set'}:\n  {remote.url}" in str(caught.value)
    assert left_in(tmp_path / "set") == []


def test_without_a_network_every_missing_file_is_named(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        remotes = [Remote(f"http://127.0.0.1:{deaf.getsockname()[1]}/{name}", "md5:0") for name in ("a.gz", "b.gz")]
        with pytest.raises(UnskewError, match=r"(?s)no network.*/a\.gz\n.*/b\.gz"):
            fetch_files(remotes, tmp_path)


def test_a_folder_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(UnskewError, match="taken/set cannot be written"):
        fetch_files([serve_file(server)], tmp_path / "taken/set")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("set/../../outside", tarfile.REGTYPE),
        ("{tmp_path}/outside", tarfile.REGTYPE),
        ("set/link", tarfile.SYMTYPE),
        ("set/link", tarfile.LNKTYPE),
    ],
)
def test_an_archive_cannot_write_outside_its_folder(server, tmp_path, name, kind):
    with pytest.raises(UnskewError, match="a link or leads out"):
        fetch_archive(serve_archive(server, name.format(tmp_path=tmp_path), kind), tmp_path / "root/set")
    assert left_in(tmp_path / "root") == []
    assert not (tmp_path / "outside").exists()


def test_an_archive_of_something_else_is_refused(server, tmp_path):
    with pytest.raises(UnskewError, match="has no folder set"):
        fetch_archive(serve_archive(server, "other/file"), tmp_path / "root/set")


def test_mnist_downloads_only_the_files_it_lacks(server, tmp_path, monkeypatch, opened):
    mnist_tree(server.folder)
    monkeypatch.setattr(mnist, "REMOTES", [remote_of(server, f"mnist/{remote.name}") for remote in mnist.REMOTES])
    assert len(opened("colored-mnist", tmp_path / "root")) == 400
    (tmp_path / "root/mnist/t10k-labels-idx1-ubyte.gz").unlink()
    assert len(opened("ten-color-mnist", tmp_path / "root")) == 400
    assert server.asked[4:] == ["t10k-labels-idx1-ubyte.gz"]


def test_cifar10_and_its_frost_download_on_first_use(server, tmp_path, monkeypatch, opened):
    cifar10_tree(server.folder, layout="batches")
    pack(server.folder / "cifar10" / cifar10.BATCHES, server.folder / cifar10.REMOTE.name)
    monkeypatch.setattr(cifar10, "REMOTE", remote_of(server, cifar10.REMOTE.name))
    monkeypatch.setattr(frost, "REMOTES", [remote_of(server, f"frost/{remote.name}") for remote in frost.REMOTES])
    for _ in range(2):
        assert opened("corrupted-cifar10", tmp_path / "root").images.read(0, 32).shape == (32, 32, 3)
    assert len(server.asked) == 6


def test_waterbirds_downloads_on_first_use_and_keeps_no_archive(served_waterbirds, server, tmp_path, opened):
    for _ in range(2):
        assert len(opened("waterbirds", tmp_path / "root")) == 67
    assert len(server.asked) == 1
    assert left_in(tmp_path / "root/waterbirds") == left_in(tmp_path / "original")


def test_an_archive_brought_by_hand_is_unpacked(served_waterbirds, server, tmp_path, opened):
    _, archive = served_waterbirds
    (tmp_path / "root/waterbirds").mkdir(parents=True)
    archive.rename(tmp_path / "root/waterbirds" / archive.name)
    assert len(opened("waterbirds", tmp_path / "root")) == 67
    assert server.asked == []


def test_waterbirds_with_another_table_is_refused(served_waterbirds, tmp_path, opened):
    folder, archive = served_waterbirds
    (folder / "metadata.csv").write_text("img_filename,y,split,place\n")
    pack(folder, archive)
    with pytest.raises(UnskewError, match="sha256 checksum"):
        opened("waterbirds", tmp_path / "root")
    assert left_in(tmp_path / "root/waterbirds") == []


def test_the_crc_at_the_very_end_of_an_archive_is_checked(served_waterbirds, tmp_path, opened):
    _, archive = served_waterbirds
    content = bytearray(archive.read_bytes())
    content[-8] ^= 1
    archive.write_bytes(content)
    with pytest.raises(UnskewError, match=r"damaged \(CRC"):
        opened("waterbirds", tmp_path / "root")
    assert left_in(tmp_path / "root/waterbirds") == []
