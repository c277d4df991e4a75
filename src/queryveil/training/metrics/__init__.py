"""How much of a text a guess gives away, and how sure that figure is. Importing this needs only numpy."""

from queryveil.training.metrics.intervals import Estimate, bootstrap, resampled_means
from queryveil.training.metrics.text import METRICS, TEXT_METRICS, score_texts

__all__ = ["METRICS", "TEXT_METRICS", "Estimate", "bootstrap", "resampled_means", "score_texts"]
