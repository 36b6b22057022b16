"""Opens the metrics port, for `agent` and `run --listen`."""

import ssl
from collections.abc import Callable
from pathlib import Path

from civitals.exporters import metrics_server
from civitals.monitor.cli.arguments import Address
from civitals.monitor.errors import UserError
from civitals.monitor.model.status import AgentStatus


def serve_metrics(
    address: Address,
    status: Callable[[], AgentStatus],
    problem: Callable[[], str | None] = lambda: None,
    tls: ssl.SSLContext | None = None,
) -> str:
    """Returns their URL."""
    try:
        port = metrics_server.serve(address.host, address.port, status, problem, tls)
    except (OSError, UnicodeError) as error:
        raise UserError(f"can't listen on {address}: {getattr(error, 'strerror', error)}") from error
    return f"{'https' if tls else 'http'}://{address._replace(port=port)}/metrics"


def tls_context(certificate: Path | None, key: Path | None, client_ca: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key or client_ca:
            raise UserError("tls_key_file and tls_client_ca_file need a tls_cert_file")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        for file in filter(None, (certificate, key, client_ca)):
            file.open("rb").close()  # OpenSSL's own error doesn't say which
        context.load_cert_chain(certificate, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        files = ", ".join(map(str, filter(None, (certificate, key, client_ca))))
        needs = "they must be PEM, and the key unencrypted and the certificate's own"
        raise UserError(f"can't use {files} for TLS: {needs} ({error.reason or error.strerror})") from error
    except OSError as error:
        raise UserError(f"can't read {error.filename} for TLS: {error.strerror}") from error
    return context
