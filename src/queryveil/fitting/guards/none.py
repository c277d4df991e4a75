"""Fitting no guard."""

from queryveil.fitting.guards.base import FittedGuard, GuardFitting
from queryveil.fitting.survey import Survey
from queryveil.guards import NoGuard


class Fitting(GuardFitting):
    def fit(self, found: Survey) -> FittedGuard:
        return FittedGuard(NoGuard(), "the query's exact vector")
