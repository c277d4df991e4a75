"""Keeping a profile's copy in the user's cluster."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from queryveil.copy.cluster.commits import Log
from queryveil.copy.cluster.connection import PASSWORD_VARIABLE, Cluster
from queryveil.copy.cluster.leftovers import note
from queryveil.copy.cluster.provider import refuse_the_providers
from queryveil.copy.cluster.search import ClusterCopy
from queryveil.copy.cluster.writing import Listing, Writer
from queryveil.copy.keeper import Keeper, Kept, Sample, Wording, rows_to_keep
from queryveil.core.keys import Key
from queryveil.core.progress import disclose
from queryveil.profile.source import Source
from queryveil.snapshot.delta import Delta
from queryveil.stores.base import DEFAULT_TIMEOUT, StoreInfo
from queryveil.types import Rows

if TYPE_CHECKING:
    from queryveil.copy.profile import CopyProfile, CopySettings
    from queryveil.fitting.settings import FitSettings

_NOT_UNDER_THE_KEY = (
    "The key covers the profile's folder, and not the rows in the cluster: encrypt its disks."
)


class ClusterKeeper(Keeper):
    @classmethod
    def prepare(
        cls, settings: "CopySettings", fit: "FitSettings", replaced: str | None, sample: Rows, info: StoreInfo
    ) -> None:
        log = _log(settings, fit.timeout)
        if isinstance(fit.store, str | Path):
            refuse_the_providers(log.cluster, str(fit.store))
        else:
            disclose(
                f"This store has no URL to compare, so make sure that its provider does not run {log.cluster}."
            )
        log.refuse_anothers(replaced)
        if log.cluster.address.secrets:
            disclose(f"The cluster's password is not saved. To search or sync, set {PASSWORD_VARIABLE}.")

    def check_provider(self, store_url: str) -> None:
        refuse_the_providers(self._log.cluster, store_url)

    def wording(self) -> Wording:
        url, unencrypted = self.profile.copy.cluster, self.profile.key is not None
        return Wording(
            place=str(url),
            sends=f"nothing to the provider; whoever runs {url} sees each search",
            holds=f"in the cluster, {'which the key does not encrypt, ' * unencrypted}",
            request=f"none to the provider: its vector, words and filter go to your cluster at {url}",
            caveat=(
                f"A search sends the provider nothing. It goes to {url}, where whoever runs the server, or reads its "
                "logs or its unencrypted traffic, sees the query's vector, words and filter. The rows there are "
                "outside the store's access control, and no key of the profile's encrypts them. A licence or a "
                "contract may forbid a copy, so check yours. The rows are as fresh as the last `queryveil sync`."
            ),
        )

    def source(self, max_age: float | None, timeout: float) -> Source:
        return ClusterCopy(_log(self.profile.copy, timeout), self.profile.fetch, max_age)

    def open(self) -> Kept:
        return Listing.read(self._log)

    def write_new(self, delta: Delta, sample: Sample, old: Kept | None) -> Kept:
        assert old is None or isinstance(old, Listing)
        profile, dimension = self.profile, sample.vectors.shape[1]
        if profile.checksum:  # a rebuild; a fit has asked already
            self._log.refuse_anothers(None)
        else:
            assert profile.folder is not None
            note(profile.folder, str(profile.copy.cluster), profile.copy.name)
        new = rows_to_keep(delta, dimension, profile.encoder if sample.reembedded else None, sample.embedded)
        return Writer(self._log, dimension, sample.metric, sample.reembedded).write(
            delta, new, old, anew=True
        )

    def write_next(self, delta: Delta, old: Kept, *, anew: bool = False) -> Kept:
        assert isinstance(old, Listing)
        dimension = old.commit.dimension
        new = rows_to_keep(delta, dimension, self.profile.encoder if old.reembedded else None)
        return Writer(old.log, dimension, old.metric, old.reembedded).write(delta, new, old, anew=anew)

    def for_rebuild(self) -> "CopyProfile":
        """Under the same name, so that the folders on other machines follow it."""
        return self.profile

    def under_key(self, key: Key | None) -> "CopyProfile":
        if key is not None:
            disclose(_NOT_UNDER_THE_KEY)
        return replace(self.profile, key=key)

    @cached_property
    def _log(self) -> Log:
        return _log(self.profile.copy, self.profile.fit_settings.get("timeout", DEFAULT_TIMEOUT))


def _log(settings: "CopySettings", timeout: float) -> Log:
    assert settings.cluster is not None
    return Log(Cluster(settings.cluster, timeout), settings.name)
