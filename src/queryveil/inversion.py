"""Keeps the documented path `queryveil.inversion.settings` working. Its home is `training/inversion/`."""

import sys

from queryveil.training.inversion import settings

sys.modules[f"{__name__}.settings"] = settings
