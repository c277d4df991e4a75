"""Fitting each guard: the class `Fitting`, in the file or folder here that has the guard's name."""

from importlib import import_module

from queryveil.core.limits import check_choice
from queryveil.fitting.guards.base import GuardFitting
from queryveil.guards import KINDS


def fitting_for(kind: str) -> type[GuardFitting]:
    """Raises `InputError` for an unknown guard."""
    check_choice("guard", kind, KINDS)
    fitting: type[GuardFitting] = import_module(f"{__name__}.{kind}").Fitting
    return fitting
