"""Empirical risk minimisation, the baseline."""

from unskew.methods.base import Method
from unskew.methods.registry import register_method


@register_method
class ERM(Method):
    """Train in the ordinary way, with the same weight on every row."""
