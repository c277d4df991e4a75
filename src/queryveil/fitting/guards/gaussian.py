"""Fitting Gaussian noise, which has nothing to learn."""

from queryveil.fitting.earlier import Earlier
from queryveil.fitting.guards.base import FittedGuard, GuardFitting
from queryveil.fitting.settings import FitSettings
from queryveil.fitting.survey import Survey
from queryveil.guards import GaussianGuard


class Fitting(GuardFitting):
    flags = ("epsilon",)

    def __init__(self, settings: FitSettings, earlier: Earlier | None) -> None:
        super().__init__(settings, earlier)
        self._guard = GaussianGuard(settings.epsilon)

    def fit(self, found: Survey) -> FittedGuard:
        return FittedGuard(self._guard, "the query's vector, with noise")
