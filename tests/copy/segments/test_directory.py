"""The copy's folder: who may read it, and what a reader does when its files are spoiled."""

import errno
import os
import stat
from pathlib import Path

import pytest

import queryveil
from queryveil import Client, ProfileError, sync

QUERY = "my big toe is swollen from gout"


def files(folder):
    return [path for path in sorted(folder.rglob("[!.]*")) if path.is_file() and path.stat().st_size]


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")
def test_sync_and_fit_keep_the_folders_owner_group_and_mode(copied, table, tiny_model):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in [copied, *copied.rglob("*")]:
        os.chown(path, *owner)
        path.chmod(0o750 if path.is_dir() else 0o640)
    for number, write in enumerate(
        [
            lambda: sync(copied, table),
            lambda: sync(copied, table, rebuild=True),
            lambda: queryveil.fit(table, tiny_model, copied),
        ]
    ):
        table.put(f"new-{number}", "zebra")
        write()
        assert {access(path) for path in copied.rglob("*")} == {(*owner, 0o750), (*owner, 0o640)}


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_a_folder_that_was_made_for_the_copy_keeps_its_mode(table, tiny_model, tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy").chmod(0o750)
    queryveil.fit(table, tiny_model, tmp_path)
    assert {access(path)[2] for path in files(tmp_path / "copy")} == {0o640}


@pytest.mark.parametrize("damage", ["truncate", "overwrite", "delete"])
def test_a_file_that_is_spoiled_under_an_open_client_is_refused_until_it_is_mended(copied, table, damage):
    client = Client.open(copied)
    expected = client.search(QUERY)
    for path in files(copied):
        content = path.read_bytes()
        if damage == "delete":
            path.unlink()
        else:
            path.write_bytes(b"" if damage == "truncate" else bytes(len(content)))
        for ask in (client.probe, lambda: client.search(QUERY)):
            with pytest.raises(ProfileError):
                ask()
        path.write_bytes(content)
        assert client.search(QUERY) == expected
    max(files(copied / "copy"), key=lambda path: path.stat().st_size).write_bytes(b"")
    sync(copied, table, rebuild=True)
    assert client.search(QUERY) == expected


@pytest.mark.parametrize(("number", "said"), [(errno.EACCES, "may not read"), (errno.EIO, "cannot read")])
def test_a_copy_that_cannot_be_read_is_not_taken_for_unchanged(copied, table, monkeypatch, number, said):
    client = Client.open(copied)
    del table.rows["gout" if "gout" in table.rows else next(iter(table.rows))]
    sync(copied, table)

    def refusing(function):  # modes do not bind root
        def call(path, *rest, **options):
            if f"{os.sep}copy{os.sep}" in str(path).removeprefix(str(copied)):
                raise OSError(number, os.strerror(number))
            return function(path, *rest, **options)

        return call

    with monkeypatch.context() as patch:
        for owner, name in [(os, "stat"), (os, "open"), (Path, "open")]:
            patch.setattr(owner, name, refusing(getattr(owner, name)))
        with pytest.raises(ProfileError, match=said):
            client.search(QUERY)
    assert client.search(QUERY)


def test_whole_numbers_too_large_for_a_float_stay_exact(table, tiny_model, tmp_path):
    for step in range(3):
        table.put(f"row-{step}", "ledger", {"account": 2**63 + step})
    queryveil.fit(table, tiny_model, tmp_path)
    (hit,) = Client.open(tmp_path).search("ledger", 1, where={"account": 2**63 + 1})
    assert (hit.id, hit.metadata) == ("row-1", {"account": 2**63 + 1})
