"""The keys that verify an issuer's tokens. Each has its own algorithm, so a token cannot choose one.

Only the clock calls `refresh`: no token, with whatever key id, makes the server fetch anything.
"""

import json
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jwt
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from queryveil.core.progress import log, say
from queryveil.errors import InputError, one_line
from queryveil.ingest.lines import read_lines
from queryveil.server.access import is_loopback

FETCH_SECONDS, RETRY_SECONDS, TIMEOUT_SECONDS = 60, 10, 10
TRUSTED_SECONDS = 3600  # after the last good fetch, so that an outage cannot keep a withdrawn key for good
MIN_SECRET_BYTES = 32  # RFC 7518, section 3.2

_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_PEM = re.compile(r"-----BEGIN (?:RSA )?(PUBLIC KEY|CERTIFICATE)-----.*?-----END [A-Z ]+-----", re.DOTALL)


class VerifyingKey(NamedTuple):
    material: Any
    algorithms: tuple[str, ...]
    id: str | None = None


class KeySet:
    """Keys that never change. Its subclasses read theirs from a `source`."""

    source = ""

    def __init__(self, keys: list[VerifyingKey]) -> None:
        self._keys, self._fault = keys, ""

    @staticmethod
    def of_secret(name: str, secret: str) -> "KeySet":
        material = secret.encode(errors="surrogateescape")
        if len(material) < MIN_SECRET_BYTES:
            raise InputError(f"{name} must be at least {MIN_SECRET_BYTES} characters")
        try:
            jwt.get_algorithm_by_name("HS256").prepare_key(material)
        except jwt.PyJWTError:
            raise InputError(f"{name} holds a key, and not a shared secret") from None
        return KeySet([VerifyingKey(material, ("HS256",))])

    @staticmethod
    def at(source: str, folder: Path) -> "KeySet":
        return _AtAddress(source) if "://" in source else _InFile(folder / source)

    def now(self) -> list[VerifyingKey]:
        """Empty while they cannot be trusted."""
        return self._keys

    def refresh(self) -> None:
        """Read them again if that is due. A failure is logged."""

    def _report(self, fault: str) -> None:
        if fault and fault != self._fault:
            log.warning(f"warning: the issuer's keys cannot be read from {self.source}: {fault}")
        elif self._fault and not fault:
            say(f"The issuer's keys can be read from {self.source} again.")
        self._fault = fault


class _InFile(KeySet):
    def __init__(self, path: Path) -> None:
        self.source, self._path = str(path.absolute()), path.absolute()
        super().__init__(self._read())

    def refresh(self) -> None:
        try:
            self._keys, fault = self._read(), ""
        except InputError as error:
            self._keys, fault = [], str(error)
        self._report(fault)

    def _read(self) -> list[VerifyingKey]:
        text = "\n".join(line for _, line in read_lines(self._path))
        with suppress(ValueError, RecursionError, UnsupportedAlgorithm):
            if keys := _from_jwks(json.loads(text)) if text.lstrip().startswith("{") else _from_pem(text):
                return keys
        raise InputError(
            f"{self._path} must hold public keys, in PEM or as a JWKS: RSA of 2,048 bits or more, "
            "P-256, P-384, P-521 or Ed25519"
        )


class _AtAddress(KeySet):
    def __init__(self, url: str) -> None:
        super().__init__([])
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        host = parts.hostname or ""
        if "@" in parts.netloc or not (
            (parts.scheme == "https" and host) or (parts.scheme == "http" and is_loopback(host))
        ):
            raise InputError("the address of the issuer's keys must begin with https://, and hold no login")
        self.source, self._due, self._trusted_until = url, 0.0, 0.0

    def now(self) -> list[VerifyingKey]:
        return self._keys if time.monotonic() < self._trusted_until else []

    def refresh(self) -> None:
        if (began := time.monotonic()) < self._due:
            return
        try:
            client = jwt.PyJWKClient(self.source, cache_jwk_set=False, timeout=TIMEOUT_SECONDS)
            self._keys = _from_jwks(client.fetch_data())
            self._trusted_until = began + TRUSTED_SECONDS
            fault = "" if self._keys else "it lists no public key that can verify a token"
        except Exception as error:  # whatever came back, the next fetch must follow
            fault = one_line(error)
        self._due = began + (RETRY_SECONDS if fault else FETCH_SECONDS)
        self._report(fault)


def _from_jwks(document: object) -> list[VerifyingKey]:
    entries = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise ValueError("it is not a JWKS")
    keys = []
    for entry in entries:
        with suppress(
            jwt.PyJWTError, ValueError, TypeError, KeyError, AttributeError
        ):  # of a kind unknown here
            material = jwt.PyJWK(entry).key
            allowed = tuple(name for name in _algorithms(material) if entry.get("alg", name) == name)
            if allowed and entry.get("use", "sig") == "sig":
                keys.append(VerifyingKey(material, allowed, entry.get("kid")))
    return keys


def _from_pem(text: str) -> list[VerifyingKey]:
    materials = [
        x509.load_pem_x509_certificate(block[0].encode()).public_key()
        if block[1] == "CERTIFICATE"
        else load_pem_public_key(block[0].encode())
        for block in _PEM.finditer(text)
    ]
    return [VerifyingKey(material, allowed) for material in materials if (allowed := _algorithms(material))]


def _algorithms(material: object) -> tuple[str, ...]:
    """Empty for a secret or a private key: one that is published proves nothing."""
    if isinstance(material, rsa.RSAPublicKey) and material.key_size >= 2048:
        return _RSA
    if isinstance(material, ec.EllipticCurvePublicKey) and material.curve.name in _CURVES:
        return (_CURVES[material.curve.name],)
    return ("EdDSA",) if isinstance(material, ed25519.Ed25519PublicKey) else ()
