"""Downloading open data sets. A file gets its final name only after its checksum is verified."""

import gzip
import hashlib
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unskew import feedback
from unskew.errors import UnskewError
from unskew.files import build_once, remove_partials

CHUNK = 1 << 16
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    """A published file. `checksum` is "algorithm:digits", of the file or else of the archive's `checked_member`."""

    url: str
    checksum: str
    checked_member: str | None = None

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch_files(remotes: Sequence[Remote], folder: Path) -> list[Path]:
    """Return the files' paths in `folder`, after downloading those that are missing."""
    missing = [remote for remote in remotes if not (folder / remote.name).exists()]
    for done, remote in enumerate(missing):
        addresses = "".join(f"\n  {other.url}" for other in missing[done:])
        by_hand = f"put these files in {folder}:{addresses}"
        _install(remote, folder / remote.name, _save, by_hand)
    return [folder / remote.name for remote in remotes]


def fetch_archive(remote: Remote, folder: Path) -> Path:
    """Unpack the top folder of a .tar.gz as `folder`. The archive is downloaded unless it is next to `folder`."""

    def save_unpacked(remote: Remote, scratch: Path) -> None:
        archive = folder.with_name(remote.name)
        if archive.exists():
            _unpack(archive, folder.name, scratch)
            return
        remove_partials(folder.parent, remote.name)
        with tempfile.TemporaryDirectory(prefix=f".{remote.name}.", suffix=".partial", dir=folder.parent) as holder:
            archive = Path(holder, remote.name)
            _save(remote, archive)
            _unpack(archive, folder.name, scratch)
        if remote.checked_member:
            _verify(scratch / remote.checked_member, remote.checksum)

    _install(remote, folder, save_unpacked, f"unpack {remote.url} in {folder.parent}, so that {folder} exists.")
    return folder


def _install(remote: Remote, path: Path, save: Callable[[Remote, Path], None], by_hand: str) -> None:
    try:
        build_once(path, lambda scratch: save(remote, scratch))
    except (_FetchError, OSError) as error:
        reason = error if isinstance(error, _FetchError) else f"{path.parent} cannot be written ({error.strerror})"
        raise UnskewError(
            f"{path} is missing and could not be fetched: {reason}. "
            f"Point --root or UNSKEW_DATA at a copy, or by hand {by_hand}"
        ) from error


def _save(remote: Remote, path: Path) -> None:
    import requests

    # Without this header, requests would decompress a .gz file that the server labels as gzip-encoded.
    headers = {"Accept-Encoding": "identity"}
    try:
        with requests.get(remote.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            size = int(response.headers.get("Content-Length", 0))
            with feedback.track(f"Downloading {remote.name}", size) as advance, path.open("wb") as file:
                for chunk in response.iter_content(CHUNK):
                    advance(file.write(chunk))
    except requests.HTTPError as error:
        raise _FetchError(f"the server refused ({error})") from error
    except requests.RequestException as error:
        raise _FetchError(f"there is no network, or the connection failed ({type(error).__name__})") from error
    if not remote.checked_member:
        _verify(path, remote.checksum)


def _verify(path: Path, checksum: str) -> None:
    algorithm, expected = checksum.split(":")
    if not path.is_file():
        raise _FetchError(f"the archive has no {path.name}")
    with path.open("rb") as file:
        actual = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
    if actual != expected:
        raise _FetchError(f"the download has the {algorithm} checksum {actual}, not {expected}, and was discarded")


def _unpack(archive: Path, top: str, target: Path) -> None:
    """Copy the plain files under `top` to `target`. Links, owners and modes are never taken from an archive."""
    try:
        with (
            feedback.track(f"Unpacking {archive.name}", archive.stat().st_size) as advance,
            archive.open("rb") as packed,
            gzip.GzipFile(fileobj=packed) as stream,
            tarfile.open(fileobj=stream, mode="r|") as tar,
        ):
            done = 0
            for member in tar:
                name = PurePosixPath(member.name)
                escapes = name.is_absolute() or ".." in name.parts or "\\" in member.name or ":" in member.name
                if escapes or not (member.isfile() or member.isdir()):
                    raise _FetchError(f"{archive.name} holds {member.name}, which is a link or leads out of its folder")
                if name.parts[:1] == (top,) and (content := tar.extractfile(member)):
                    path = target.joinpath(*name.parts[1:])
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
                advance(packed.tell() - done)
                done = packed.tell()
            # gzip checks its CRC at the end of the stream, and tar stops reading before that.
            while stream.read(CHUNK):
                pass
            advance(packed.tell() - done)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise _FetchError(f"{archive.name} is damaged ({error})") from error
    if not target.is_dir():
        raise _FetchError(f"{archive.name} has no folder {top}")


class _FetchError(Exception):
    """The reason that a download failed, worded to fit inside a longer message."""
