from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queryveil import InputError
from queryveil.stores import without_secrets
from queryveil.stores.urls import parse_url


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("postgresql://me:hunter2@db:5432/notes", "postgresql://me@db:5432/notes"),
        ("postgres://me:hun@ter#2?@db/notes", "postgresql://me@db/notes"),
        ("postgresql+psycopg://db/n?password=hunter2&sslmode=require", "postgresql://db/n?sslmode=require"),
        ("postgresql://db/n?pass%77ord=hunter2&sslpassword=hunter3", "postgresql://db/n"),
        ("postgresql://a:1,[::1]:2/n?user=me@corp", "postgresql://a:1,[::1]:2/n?user=me@corp"),
        ("postgresql:///notes?host=/run/postgresql", "postgresql:///notes?host=/run/postgresql"),
        ("chroma+https://hunter2@host?tenant=t", "chroma+https://host?tenant=t"),
        ("QDRANT+HTTP://host:6333?api-key=hunter2", "qdrant+http://host:6333"),
        ("milvus+http://root:hunter2@host:19530/db", "milvus+http://host:19530/db"),
        ("pinecone://notes", "pinecone://notes"),
    ],
)
def test_secrets_are_cut(url, public):
    assert without_secrets(url) == without_secrets(public) == public
    assert "hunter" not in repr(parse_url(url))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_encoded_password_is_found(password):
    address = parse_url(f"postgresql://me:{quote(password, safe='')}@db/notes")
    assert (address.public, address.secrets) == ("postgresql://me@db/notes", {"password": password})


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter/2@db/notes",
        "postgresql://me:12/hunter@db/notes",
        "postgresql://me:hunter/a?b@db/notes",
        "postgresql:/me:hunter2@db/notes",
        "host=db password=hunter2",
        "mysql://me:hunter2@db",
        "postgresql://db?user=me@corp&password=hunter2",
        "qdrant+https://db:6333?api_key=hunter@cd",
        "chroma+http://host:hunter",
        "chroma+http://",
        "pinecone://index/namespace",
        " ",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError) as raised:
        without_secrets(url)
    assert "hunter" not in str(raised.value)


def test_a_path_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert without_secrets("my store") == str(tmp_path / "my store")
