"""Finding methods by name."""

import inspect
import re
from typing import TypeVar

from unskew.errors import UnskewError, did_you_mean, listing
from unskew.methods.base import Attributes, Method

M = TypeVar("M", bound=type[Method])

GROUP_SOURCES = {
    "xrm": "groups inferred from the errors of two models trained on different halves (cross-risk minimisation)",
    "early": "groups inferred from a weak model, which sees only the encoder's early layers",
}
_METHODS: dict[str, type[Method]] = {}


def register_method(method: M) -> M:
    """Add a method, so that `RobustClassifier`, `train` and `compare` accept its name. Use it as a class decorator.

    Args:
        method: A subclass of `Method`. Defining a class of the same name again replaces it, as a notebook needs.

    Returns:
        The same class.

    Example:
        >>> import torch, unskew
        >>> @unskew.register_method
        ... class Reweight(unskew.Method):
        ...     '''Draw rows with probability inversely proportional to the size of their group.'''
        ...     needs = unskew.Attributes.TRAIN
        ...     def sampler(self, data, seed):
        ...         return torch.utils.data.WeightedRandomSampler(1 / data.group_sizes[data.groups], len(data))
        >>> unskew.RobustClassifier(method="reweight")
        RobustClassifier(method='reweight')
    """
    if not (isinstance(method, type) and issubclass(method, Method)) or method is Method:
        raise UnskewError(f"register_method takes a subclass of unskew.Method, not {method!r}.")
    name = method.name
    if not re.fullmatch(r"[a-z][a-z0-9_+-]*", name) or name.partition("+")[0] in (*GROUP_SOURCES, "auto", "all"):
        raise UnskewError(f'A method cannot be called "{name}". Use lower-case letters, digits and hyphens.')
    if name in _METHODS and _METHODS[name].__module__.startswith("unskew."):
        raise UnskewError(f'"{name}" is a built-in method. Give {method.__name__} another name.')
    if not isinstance(method.needs, Attributes):
        raise UnskewError(f"{method.__name__}.needs must be a member of unskew.Attributes, such as Attributes.TRAIN.")
    if shared := {"trial", "epoch", "learning_rate", "weight_decay", "threshold"} & set(method.grid):
        raise UnskewError(f"{method.__name__}.grid cannot hold {listing(shared)}, which unskew sets. Rename it.")
    _METHODS[name] = method
    return method


def all_methods() -> dict[str, Method]:
    """Return every registered method, followed by the variants that train on inferred groups."""
    methods = {name: kind() for name, kind in _METHODS.items()}
    for source in GROUP_SOURCES:
        for name, kind in _METHODS.items():
            if kind.uses_groups or kind.needs in (Attributes.TRAIN, Attributes.VALIDATION):
                method = methods[f"{source}+{name}"] = kind()
                method.name, method.needs, method.group_source = f"{source}+{name}", Attributes.NONE, source
    return methods


def get_method(name: str) -> Method:
    if name not in (methods := all_methods()):
        suggestion = did_you_mean(name.replace("glance+", "early+"), methods)
        raise UnskewError(
            f'There is no method "{name}".{suggestion} The methods are: {", ".join(_METHODS)}; and '
            "early+ or xrm+ before one that uses groups, as in xrm+group-dro."
        )
    return methods[name]


def describe(method: Method) -> str:
    """Return the sentences that explain a method in the report."""
    first_paragraph, _, _ = inspect.cleandoc(type(method).__doc__ or "").partition("\n\n")
    text = " ".join(first_paragraph.split())
    if method.group_source:
        text = f"Run {type(method).name} on {GROUP_SOURCES[method.group_source]}."
    return f"{text} Uses no attributes." if method.needs is Attributes.NONE else text
