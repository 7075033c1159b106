"""The image-text model that scores how well a phrase fits an image."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch.nn.functional import normalize

from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages
from unskew.errors import UnskewError
from unskew.feedback import note, track
from unskew.files import atomic, cache_folder, digest
from unskew.images.cache import decode
from unskew.images.sources import ImageSource
from unskew.models import hub
from unskew.models.lookup import find_model, pretrained_encoder

MODEL = "google/siglip-base-patch16-224"
FILES = ("config.json", "preprocessor_config.json", "tokenizer.json", "model.safetensors")
TEXT_BATCH = 32


class ImageTextModel:
    """SigLIP, with its embeddings of images and texts cached on disk. Creating it fails if it cannot be had."""

    def __init__(self, hardware: Hardware, flag: str = "--describe") -> None:
        self.hardware = hardware
        try:
            self.folder = _download()
            architecture, _ = find_model(str(self.folder), lambda kind, native: native or 0)
            # The name is part of the key of cached features, which must not depend on where the files are.
            self.encoder = pretrained_encoder(architecture.model_copy(update={"name": MODEL}), str(self.folder))
            # transformers' own tokenizer for SigLIP needs sentencepiece. This file gives the same tokens without it.
            from tokenizers import Tokenizer

            self.tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        except Exception as error:  # each library and HTTP client has its own errors
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise UnskewError(
                f"{flag} needs the image-text model {MODEL} (0.8 GB), which could not be loaded: {reason}.\n"
                f"On a machine with a network, run: hf download {MODEL}\n"
                f"If that is another machine, copy its ~/.cache/huggingface here. Or leave {flag} out."
            ) from error

    def similarities(self, images: ImageSource, texts: list[str]) -> NDArray[np.float32]:
        """Return the cosine similarity of each image (rows) with each text (columns)."""
        source = CachedImages(decode(images, self.encoder.image_size))
        embedded = extract_features(self.encoder, source, self.hardware)
        return (normalize(embedded) @ normalize(torch.from_numpy(self._embed_texts(texts))).T).numpy()

    def _embed_texts(self, texts: list[str]) -> NDArray[np.float32]:
        folder = cache_folder("texts", digest(self.encoder.fingerprint(), self.hardware.precision))
        files, found = {text: folder / f"{digest(text)}.npy" for text in texts}, {}
        for text, file in files.items():
            with suppress(OSError, ValueError, EOFError):  # a missing or truncated file is computed again
                found[text] = np.load(file)
        if missing := [text for text in files if text not in found]:
            for text, embedding in zip(missing, self._encode_texts(missing), strict=True):
                found[text] = embedding
                with atomic(files[text]) as scratch:
                    np.save(scratch, embedding)
        return np.stack([found[text] for text in texts])

    def _encode_texts(self, texts: list[str]) -> NDArray[np.float32]:
        from transformers import SiglipTextModel

        from unskew.models.transformers_backbones import quiet

        with quiet():
            network = SiglipTextModel.from_pretrained(self.folder, dtype="float32", use_kernels=False)
        network.to(self.hardware.device).eval()
        # SigLIP was trained on texts padded to the full length with the end token, and it pools the last position.
        length = network.config.max_position_embeddings
        self.tokenizer.enable_truncation(length)
        self.tokenizer.enable_padding(length=length, pad_id=self.tokenizer.token_to_id("</s>"), pad_token="</s>")
        tokens = torch.tensor([encoding.ids for encoding in self.tokenizer.encode_batch(texts)])
        with track(f"Encoding {len(texts):,} words", len(texts)) as advance:
            return self.hardware.evaluate(
                lambda batch: network(self.hardware.send(batch)).pooler_output, tokens, TEXT_BATCH, advance
            ).numpy()


def _download() -> Path:
    """Return the folder with the model's files. The hub is contacted only if the cache lacks one."""
    cached = [hub.cached_file(MODEL, file) for file in FILES]
    if cached[0] and all(cached):
        return cached[0].parent
    if not hub.is_reachable(MODEL):
        raise OSError("it is not in the local cache, and the Hugging Face Hub cannot be reached")
    note(f"Downloading {MODEL} (0.8 GB).")
    return [Path(hf_hub_download(MODEL, file)) for file in FILES][0].parent  # noqa: RUF015 (every file is needed)
