import threading

import pytest

from queryveil import Client, InputError, QueryveilWarning
from queryveil.core import cores


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    cores.CORES.renew()
    yield cores.CORES
    monkeypatch.undo()
    cores.CORES.renew()


def test_only_a_search_that_is_alone_takes_a_second_core(two_cores, monkeypatch):
    monkeypatch.setattr(cores, "_CROWD_SECONDS", 60)
    with two_cores as free:
        assert free and two_cores.start(threading.get_ident)() != threading.get_ident()
        with two_cores as free:
            assert not free and two_cores.start(threading.get_ident)() == threading.get_ident()


def test_work_is_shared_in_order_and_a_worker_waits_for_no_other(two_cores):
    def squares(count):
        return sum(two_cores.map(lambda number: number**2, range(count)))

    assert list(two_cores.map(squares, range(20))) == [sum(n**2 for n in range(count)) for count in range(20)]


@pytest.mark.usefixtures("two_cores")
def test_a_batch_on_several_cores_gets_the_hits_and_messages_of_one(copy_dir, monkeypatch):
    monkeypatch.setattr("queryveil.copy.index.vectors._NUMBERS_DECODED", 0)
    client, texts = Client.open(copy_dir), [f"gout and {number} migraines" for number in range(30)]
    alone = [client.search(text) for text in texts]
    assert client.search_many(texts) == alone
    with pytest.warns(QueryveilWarning, match="2 of 32 queries were truncated"):
        client.search_many(["gout " * 600, *texts, "cough " * 600])
    with pytest.raises(InputError, match="query 31"):
        client.search_many([*texts, " "])
