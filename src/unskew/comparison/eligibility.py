"""Which methods can run on a data set, and why the others cannot."""

from collections.abc import Sequence
from dataclasses import dataclass

from unskew.data.grouping import Grouping
from unskew.errors import UnskewError
from unskew.methods.base import Attributes, Conditions, Method
from unskew.methods.registry import all_methods, get_method

PAPER = (
    "erm",
    "upsample",
    "downsample",
    "margin-scaling",
    "group-dro",
    "margin-scaling+upsample",
    "group-dro+upsample",
)
DEFAULTS = ("as-is", *PAPER, "balanced-adjustment")
WITHOUT_TRAINING_ATTRIBUTES = ("dfr", "early+balanced-adjustment")  # these join the defaults
ON_INFERRED_GROUPS = ("downsample", "group-dro", "logit-adjustment", "balanced-adjustment")  # under --method all
ALL = "all"


@dataclass(frozen=True)
class EligibleMethods:
    methods: list[Method]
    skipped: dict[str, str]  # the reason, by method


def choose_methods(asked: Sequence[str], grouping: Grouping, conditions: Conditions) -> EligibleMethods:
    """Return the methods that were asked for or, if there are none, the defaults that the data allows."""
    if conditions.has_sensitivity and conditions.classes != 2:
        raise UnskewError(
            f"--sensitivity needs two classes, and {grouping.dataset.name} has {conditions.classes}. "
            "Set one against the rest with --positive."
        )
    methods, obstacles = all_methods(), {}
    for name, method in methods.items():
        if reason := method.obstacle(conditions) or _missing_attributes(method, grouping):
            obstacles[name] = reason
        elif conditions.multi_label and not conditions.frozen and _needs_own_network(method):
            obstacles[name] = "it would need a separate network for each finding. It runs with --freeze"
    every = [
        name for name, method in methods.items() if not method.group_source or type(method).name in ON_INFERRED_GROUPS
    ]
    named = [get_method(name).name for name in asked if name != ALL]
    if refused := next((name for name in named if name in obstacles), None):
        possible = ", ".join(name for name in every if name not in obstacles)
        raise UnskewError(f"{refused} cannot run: {obstacles[refused]}. These methods would: {possible}.")
    wanted = [*every, *named] if ALL in asked else named
    if not asked:
        wanted = [*DEFAULTS, *(() if grouping.knows_attributes("train") else WITHOUT_TRAINING_ATTRIBUTES)]
        # A network may have memorised its training rows, and only other rows then show a new head what to change.
        wanted += ["dfr"] if conditions.has_seen_labels and "dfr" not in obstacles else []
        wanted += [name for name in every if not type(methods[name]).__module__.startswith("unskew.")]
    chosen = [method for name, method in methods.items() if name in wanted and name not in obstacles]
    # That as-is cannot run is the usual case, and not worth a mention.
    return EligibleMethods(chosen, {name: obstacles[name] for name in wanted if name in obstacles and name != "as-is"})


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
