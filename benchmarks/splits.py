"""Dividing public texts between the test, the choice of settings, and training."""

from queryveil.auditing.metrics import plain_words
from queryveil.ingest.texts import read_texts

ATTACKER_SEED = 7  # EntroGuard's surrogates take seeds 0 to 2


def split(files, held_out, others=()):
    """The test lines, the tuning lines, and the training lines, which share no line with those or `others`."""
    first, *rest = (read_texts(file) for file in files)
    unseen = {plain_words(text) for text in [*first[: 2 * held_out], *others]}
    public = [text for texts in (first, *rest) for text in texts if plain_words(text) not in unseen]
    return first[:held_out], first[held_out : 2 * held_out], public


def divide(file, public):
    """The `public` lines that are every third line of `file`, and those whose words differ from them all."""
    thirds = set(read_texts(file)[::3])
    smaller = [text for text in public if text in thirds]
    taken = set(map(plain_words, smaller))
    return smaller, [text for text in public if plain_words(text) not in taken]
