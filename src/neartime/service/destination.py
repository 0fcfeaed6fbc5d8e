"""Where a client's requests go, with which token, and whose certificate it trusts there."""

import os
import ssl
from contextlib import suppress
from http.client import HTTPConnection, HTTPSConnection
from ipaddress import ip_address
from typing import Final
from urllib.parse import urlsplit

from neartime.model.errors import InputError
from neartime.service.errors import UnavailableError
from neartime.store.folder import Address, StateFolder

_REPLY_SECONDS: Final = 600.0  # listing a huge job's inputs takes minutes


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Destination:
    def __init__(
        self,
        url: str | None,
        folder: StateFolder,
        token: str | None,
        ca_file: str | os.PathLike[str] | None,
    ) -> None:
        self._url = url and url.strip().rstrip("/")
        self._folder = folder
        self._token = token
        self._ca_file = ca_file

    def open(self) -> tuple[HTTPConnection, str]:
        """With the token to send. A restarted service may have moved, so it is sought anew."""
        address, token = self._find()
        scheme, host, port = _split(address.url)
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token has characters that no token has")
        if scheme == "https":
            context = self._trusting(address.certificate)
            return HTTPSConnection(host, port, timeout=_REPLY_SECONDS, context=context), token
        if not is_loopback(host):
            raise InputError(f"{address.url} would carry your token in the clear; use https")
        return HTTPConnection(host, port, timeout=_REPLY_SECONDS), token

    def _find(self) -> tuple[Address, str]:
        folder = self._folder
        if self._url and self._token:
            return Address(self._url, certificate=None), self._token.strip()
        try:
            # The owner's token goes to no other service than their own.
            if (local := folder.address()) and self._means(local):
                return local, (self._token or folder.token.read_text()).strip()
        except OSError as error:
            hint = "ask its owner for a token, and use --url"
            raise InputError(
                f"can't read the state in {folder.path}: {error.strerror}; {hint}"
            ) from None
        if self._url:
            raise InputError(f"{self._url} needs a token; set NEARTIME_TOKEN or give --token-file")
        raise UnavailableError(
            f"no service is running with its state in {folder.path}; start one with"
            " `neartime serve`, or name another with --state or --url"
        )

    def _means(self, local: Address) -> bool:
        return self._url in (None, local.url, local.url.replace("127.0.0.1", "localhost"))

    def _trusting(self, own_certificate: str | None) -> ssl.SSLContext:
        trusted = own_certificate or self._ca_file
        try:
            context = ssl.create_default_context(cafile=trusted)
        except OSError as error:
            raise InputError(f"can't read a certificate from {trusted}: {error}") from None
        if own_certificate:  # the very one, whoever signed it and whatever names it bears
            context.check_hostname = False
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


def _split(url: str) -> tuple[str, str, int | None]:
    """The scheme, the host and the port."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = parts.hostname or ""
        is_name = host.isprintable() and " " not in host and host.encode("idna")
        if parts.scheme in ("http", "https") and is_name:
            return parts.scheme, host, parts.port
    raise InputError(f"{url!r} is not a URL such as https://build.example.org:8642")
