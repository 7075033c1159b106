"""Files of Hugging Face repositories. A cached file is used without any network call."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub as hf  # its functions and its errors import an HTTP client, which takes time

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
CONNECTION_TIMEOUT = 3  # seconds


def cached_file(repository: str, file: str) -> Path | None:
    """Return the path of a file in the local cache, or None if it is not there."""
    found = hf.try_to_load_from_cache(repository, file)
    return Path(found) if isinstance(found, str) else None


def config_folder(repository: str) -> Path:
    """Return the cache folder that holds a repository's `config.json`, downloading that file if necessary."""
    return (cached_file(repository, "config.json") or Path(hf.hf_hub_download(repository, "config.json"))).parent


def processor_folder(name: str, folder: Path) -> Path | None:
    """Return the folder with the image processor of the model whose `config.json` is in `folder`, if it has one."""
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if any((folder / file).is_file() for file in PROCESSOR_FILES):
        return folder
    if folder == Path(name):
        return None
    unknown = [file for file in PROCESSOR_FILES if hf.try_to_load_from_cache(name, file) is None]  # it records 404s
    has_weights = any(path.suffix in (".safetensors", ".bin") for path in folder.iterdir())
    if unknown and (not has_weights or is_reachable(name)):
        for file in unknown:
            with suppress(RemoteEntryNotFoundError):
                return Path(hf.hf_hub_download(name, file)).parent
    return None


def access_advice(name: str, error: Exception) -> str | None:
    """Return what to do if the model of this name failed to load because the hub refuses access to it."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    refusal: Exception | None = error
    if not isinstance(error, RepositoryNotFoundError) and "/" in name and not Path(name).is_dir():
        refusal = _request_error(name.removeprefix("hf-hub:"))  # transformers reports gated weights as missing
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    if isinstance(refusal, GatedRepoError):
        return f"It is gated. Request access on its page on the Hugging Face Hub, and then {log_in}."
    return f"Check its name. If it is private, {log_in}." if isinstance(refusal, RepositoryNotFoundError) else None


def is_reachable(repository: str) -> bool:
    return _request_error(repository) is None


def _request_error(repository: str) -> Exception | None:
    """Make one short request. A download would wait and retry for minutes on a network that does not answer."""
    try:
        hf.get_hf_file_metadata(hf.hf_hub_url(repository, "config.json"), timeout=CONNECTION_TIMEOUT)
    except Exception as error:  # each HTTP client has its own errors
        return error
    return None
