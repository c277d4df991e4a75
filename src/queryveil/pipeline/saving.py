"""Being the one writer of a profile's folder, and leaving no copy in it but the profile's own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from queryveil.copy.cluster.leftovers import drop_leftovers
from queryveil.copy.segments.directory import sweep
from queryveil.core.cache import job_for
from queryveil.core.keys import KeyArgument
from queryveil.errors import ProfileError
from queryveil.profile import migrations, storage


@contextmanager
def writing(folder: Path, key: KeyArgument = None, *, must_exist: bool = False) -> Iterator[None]:
    """Held throughout a fit or a sync, so that a second one starts from what the first wrote."""
    with job_for(folder, key):
        try:
            storage.read(folder, only=())
        except ProfileError as error:
            if must_exist or isinstance(error, storage.WrongKey):
                raise
        with storage.locked(folder):
            sweep_copies(folder)  # first too: what a killed writer left may be what fills the disk
            drop_leftovers(folder, quietly=True)
            try:
                yield
            finally:
                sweep_copies(folder)
                drop_leftovers(folder)


def sweep_copies(folder: Path, key: KeyArgument = None) -> None:
    with suppress(ProfileError):  # where it cannot be told which copy is in use, all stay
        if (folder / storage.MANIFEST).exists():
            settings, parts = migrations.read(folder, only=(), key=key)
            copy = parts["copy"].settings if "copy" in parts else {}
            sweep(folder, None if "cluster" in copy else copy.get("name"), settings["key"])
        else:
            sweep(folder, None, None)
