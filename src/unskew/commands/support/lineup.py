"""Which methods run on this data."""

from dataclasses import dataclass

from unskew.commands.settings import SupervisedSettings
from unskew.data.grouping import Grouping
from unskew.errors import UnskewError, did_you_mean, listing
from unskew.methods.names import AS_IS, NEEDS, THRESHOLDED, USUAL_ON_INFERRED, parts

USUAL = [name for name in NEEDS if parts(name)[0] is None or parts(name)[1] in USUAL_ON_INFERRED]


@dataclass(frozen=True)
class Lineup:
    methods: list[str]
    skipped: dict[str, str]  # with the reason


def check_names(asked: list[str]) -> None:
    for name in asked:
        if name not in NEEDS:
            plain = listing((name for name in NEEDS if parts(name)[0] is None), 40)
            raise UnskewError(
                f'There is no method "{name}".{did_you_mean(name, NEEDS)} The methods are: {plain}; and '
                "xrm+ or glance+ before one that uses groups, as in xrm+group-dro."
            )


def choose_methods(asked: list[str], settings: SupervisedSettings, grouping: Grouping, can_glance: bool) -> Lineup:
    """Those that were asked for, or else all that the data allows."""
    dataset = grouping.dataset
    if settings.sensitivity is not None and len(dataset.classes) != 2:
        raise UnskewError(
            f"--sensitivity needs two classes, and {dataset.name} has {len(dataset.classes)}. "
            "Set one against the rest with --positive."
        )
    obstacles = {name: reason for name in NEEDS if (reason := _obstacle(name, settings, grouping, can_glance))}
    possible = [name for name in USUAL if name not in obstacles]
    for name in asked:
        if name in obstacles:
            raise UnskewError(f"{name} cannot run: {obstacles[name]}. These methods would: {listing(possible, 40)}.")
    if asked:
        return Lineup([name for name in NEEDS if name in asked], {})
    expected = [name for name in USUAL if name != AS_IS and parts(name)[0] != "glance"]
    return Lineup(possible, {name: obstacles[name] for name in expected if name in obstacles})


def _obstacle(name: str, settings: SupervisedSettings, grouping: Grouping, can_glance: bool) -> str | None:
    if name == AS_IS and not settings.weights:
        return "it is your own classifier, and needs --weights"
    if name == THRESHOLDED and len(grouping.dataset.classes) != 2:
        return "it needs two classes"
    if name == THRESHOLDED and settings.sensitivity is not None:
        return "--sensitivity already sets every threshold"
    if parts(name)[0] == "glance" and not can_glance:
        return "it needs a frozen encoder at 128 px or more, which also takes smaller images"
    split = NEEDS[name]
    if split not in ("train", "validation") or grouping.knows_attributes(split):
        return None
    need = f"it needs attributes on the {'training' if split == 'train' else split} rows"
    if grouping.dataset.attributes.columns.empty:
        return f"{need}, and no --attribute is named"
    return f"{need}, and {'--blind hides them' if settings.blind else 'they are all blank'}"
