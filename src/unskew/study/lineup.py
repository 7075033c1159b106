"""Which methods run on this data."""

from dataclasses import dataclass

from unskew.data.dataset import Dataset
from unskew.errors import UnskewError, did_you_mean, listing
from unskew.methods.catalog import AS_IS, ERM, METHODS, THRESHOLDED
from unskew.study.settings import SupervisedSettings

NAMES = (AS_IS, ERM, THRESHOLDED, *(name for name in METHODS if name != ERM))


@dataclass(frozen=True)
class Lineup:
    methods: list[str]
    skipped: dict[str, str]  # with the reason


def check_names(asked: list[str]) -> None:
    for name in asked:
        if name not in NAMES:
            raise UnskewError(
                f'There is no method "{name}".{did_you_mean(name, NAMES)} The methods are: {listing(NAMES, 40)}.'
            )


def choose_methods(asked: list[str], settings: SupervisedSettings, dataset: Dataset) -> Lineup:
    """Those that were asked for, or else all that the data allows."""
    if settings.sensitivity is not None and len(dataset.classes) != 2:
        raise UnskewError(
            f"--sensitivity needs two classes, and {dataset.name} has {len(dataset.classes)}. "
            "Set one against the rest with --positive."
        )
    obstacles = {name: reason for name in NAMES if (reason := _obstacle(name, settings, dataset))}
    possible = [name for name in NAMES if name not in obstacles]
    for name in asked:
        if name in obstacles:
            raise UnskewError(f"{name} cannot run: {obstacles[name]}. These methods would: {listing(possible, 40)}.")
    if asked:
        return Lineup([name for name in NAMES if name in asked], {})
    return Lineup(possible, {name: reason for name, reason in obstacles.items() if name != AS_IS})


def _obstacle(name: str, settings: SupervisedSettings, dataset: Dataset) -> str | None:
    if name == AS_IS:
        return None if settings.weights else "it is your own classifier, and needs --weights"
    if name == THRESHOLDED:
        if len(dataset.classes) != 2:
            return "it needs two classes"
        return None if settings.sensitivity is None else "--sensitivity already sets every threshold"
    if METHODS[name].needs_attributes and dataset.attributes.columns.empty:
        return "it needs an --attribute"
    return None
