"""A remote-write server that answers as it is told to, and keeps what it got."""

import contextlib
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cramjam

from civitals.exporters.remote_write.wire import WriteRequest
from rigs import program

SILENCE = None


def certificate(folder, name):
    files = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-subj", f"/CN={name}", "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


def decode(body):
    """Each series' times and values by its labels. A stale marker's value is None."""

    def value(bits):
        return None if bits == 0x7FF0000000000002 else struct.unpack("<d", struct.pack("<Q", bits))[0]

    return {
        tuple((label.name, label.value) for label in series.labels): [
            (s.timestamp, value(s.bits)) for s in series.samples
        ]
        for series in WriteRequest.FromString(bytes(cramjam.snappy.decompress_raw(body))).timeseries
    }


@contextlib.contextmanager
def receiver(*answers, tls=None):
    """The last answer is repeated. `requests` has the headers and body of each."""
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = server.answers.pop(0) if server.answers[1:] else server.answers[0]
            server.requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            if answer is SILENCE:
                closing.wait()
                return
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(b"" if answer == 204 else b"no\n::error::\x1b[31mthanks")

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answers, server.requests = list(answers or [204]), []
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/write"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            closing.set()
            server.shutdown()
