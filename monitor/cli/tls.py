"""TLS contexts, with errors that name the file."""

import contextlib
import ssl
from collections.abc import Iterator
from pathlib import Path

from civitals.monitor.errors import UserError


def server_context(certificate: Path | None, key: Path | None, client_ca: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key or client_ca:
            raise UserError("tls_key_file and tls_client_ca_file need a tls_cert_file")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    with _loading(certificate, key, client_ca):
        context.load_cert_chain(certificate, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(ca: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    if key and not certificate:
        raise UserError("remote_write_key_file needs a remote_write_cert_file")
    with _loading(ca, certificate, key):
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    return context


@contextlib.contextmanager
def _loading(*given: Path | None) -> Iterator[None]:
    files = [each for each in given if each]
    try:
        for file in files:
            file.open("rb").close()  # OpenSSL's own error doesn't say which
        yield
    except ssl.SSLError as error:
        needs = "they must be PEM, and the key unencrypted and the certificate's own"
        names = ", ".join(map(str, files))
        raise UserError(f"can't use {names} for TLS: {needs} ({error.reason or error.strerror})") from error
    except OSError as error:
        raise UserError(f"can't read {error.filename} for TLS: {error.strerror}") from error
