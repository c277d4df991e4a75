"""Hits that differ from each other: maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from dataclasses import dataclass

import numpy as np

from queryveil.types import Indices, Matrix, Vector


@dataclass(frozen=True)
class Diversity:
    """`weight` is 1 - lambda. The hits are chosen from the best `pool` rows, or the best `k` if that is more."""

    weight: float
    pool: int = 50

    def choose(self, cosines: Vector, directions: Matrix, count: int) -> Indices:
        """Positions among rows that come best first, each with its cosine to the query and its unit vector.

        A fused score is not on the scale of a cosine between rows. So the best row takes the highest of the
        cosines as its relevance, the next the second highest, and so on. By vector alone, that is plain MMR.
        """
        relevance = (1 - self.weight) * np.sort(cosines)[::-1]
        likeness = np.full(len(cosines), -1, dtype=np.float32)
        chosen = np.zeros(min(count, len(cosines)), dtype=np.intp)
        for place in range(1, len(chosen)):
            likeness = np.maximum(likeness, directions @ directions[chosen[place - 1]])
            gain = relevance - self.weight * likeness
            gain[chosen[:place]] = -np.inf
            chosen[place] = gain.argmax()
        return chosen
