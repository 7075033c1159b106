"""Which methods can run on a data set, and why the others cannot."""

from collections.abc import Sequence
from dataclasses import dataclass

from unskew.data.grouping import Grouping
from unskew.errors import UnskewError
from unskew.methods.base import Attributes, Conditions, Method
from unskew.methods.registry import all_methods, get_method

# On inferred groups, only these run unless others are asked for.
DEFAULT_ON_INFERRED = ("downsample", "group-dro", "logit-adjustment")


@dataclass(frozen=True)
class EligibleMethods:
    methods: list[Method]
    skipped: dict[str, str]  # the reason, by method


def choose_methods(
    asked: Sequence[str], grouping: Grouping, conditions: Conditions, *, has_thumbnails: bool
) -> EligibleMethods:
    """Return the methods that were asked for, or if there are none, all that the data allows."""
    if conditions.has_sensitivity and conditions.classes != 2:
        raise UnskewError(
            f"--sensitivity needs two classes, and {grouping.dataset.name} has {conditions.classes}. "
            "Set one against the rest with --positive."
        )
    methods, obstacles = all_methods(), {}
    for name, method in methods.items():
        if method.group_source == "glance" and not has_thumbnails:
            obstacles[name] = (
                "it needs a frozen or pretrained encoder at 128 px or more that also accepts smaller images"
            )
        elif reason := method.obstacle(conditions) or _missing_attributes(method, grouping):
            obstacles[name] = reason
        elif conditions.multi_label and not conditions.frozen and _needs_own_network(method):
            obstacles[name] = "it would need a separate network for each finding. It runs with --freeze"
    default = [name for name, one in methods.items() if not one.group_source or type(one).name in DEFAULT_ON_INFERRED]
    possible = [name for name in default if name not in obstacles]
    for name in asked:
        if get_method(name).name in obstacles:
            raise UnskewError(f"{name} cannot run: {obstacles[name]}. These methods would: {', '.join(possible)}.")
    # That as-is and glance+ cannot run is the usual case, and not worth a mention.
    expected = [] if asked else [name for name in default if name != "as-is" and methods[name].group_source != "glance"]
    chosen = [method for name, method in methods.items() if name in (asked or possible)]
    return EligibleMethods(chosen, {name: obstacles[name] for name in expected if name in obstacles})


def _needs_own_network(method: Method) -> bool:
    """Return whether a method changes more than the objective and the threshold, which can differ by finding."""
    return method.needs is Attributes.NONE or any(map(method.overrides, ("sampler", "transform", "loss", "fit")))


def _missing_attributes(method: Method, grouping: Grouping) -> str | None:
    split = method.needs.value
    if method.needs not in (Attributes.TRAIN, Attributes.VALIDATION) or grouping.knows_attributes(split):
        return None
    need = f"it needs attributes on the {'training' if split == 'train' else split} rows"
    if grouping.dataset.attributes.columns.empty:
        return f"{need}, and no --attribute is named"
    return f"{need}, and {'--blind hides them' if grouping.blind else 'they are all blank'}"
