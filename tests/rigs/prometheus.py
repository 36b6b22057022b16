"""A real Prometheus with the configuration that we ship, and a real VictoriaMetrics. Both are on loopback."""

import contextlib
import json
import re
import shutil
import socket
import urllib.error
import urllib.parse
import urllib.request

from rigs import REPOSITORY, program, wait_for


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        return f"127.0.0.1:{reserved.getsockname()[1]}"


class _Server:
    address: str

    @property
    def write_url(self):
        return f"http://{self.address}/api/v1/write"

    def request(self, path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(f"http://{self.address}{path}", body, timeout=120).read()
        except urllib.error.HTTPError as error:
            raise OSError(f"{error}: {error.read().decode()}") from None

    def _wait_until_ready(self, path):
        def ready():
            with contextlib.suppress(OSError):
                return self.request(path)

        wait_for(ready, "the server")

    def api(self, route, **parameters):
        return json.loads(self.request(f"/api/v1/{route}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression, **parameters):
        """The labels and the value of each series."""
        found = self.api("query", query=expression, **parameters)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def wait_for(self, expression):
        return wait_for(lambda: self.query(expression), expression)

    def samples(self, selector):
        """The times and values of one series."""
        (series,) = self.api("query", query=f"{selector}[1h]")["result"]
        return [(t, float(value)) for t, value in series["values"]]


class Prometheus(_Server):
    def __init__(self, civitals, **targets):
        """`targets` has each agent's address by its instance."""
        groups = [{"targets": [address], "labels": {"instance": name}} for name, address in targets.items()]
        shipped = (REPOSITORY / "deploy/prometheus/prometheus.yml").read_text()
        text = shipped.replace('\n      - targets: ["127.0.0.1:10946"]', f" {json.dumps(groups)}")
        config = civitals.write("prometheus.yml", "global: {evaluation_interval: 1s}\n" + text.replace("15s", "1s"))
        shutil.copy(REPOSITORY / "deploy/prometheus/rules.yml", civitals.folder)
        log = civitals.folder / "prometheus.log"
        options = [f"--config.file={config}", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"]
        with log.open("wb") as file:
            civitals.spawn([program("prometheus"), *options, "--web.enable-remote-write-receiver"], stderr=file)
        listening = r'Listening on"? address=(127\.0\.0\.1:[1-9]\d*)'
        self.address = wait_for(lambda: re.search(listening, log.read_text()), "Prometheus to listen")[1]
        self._wait_until_ready("/-/ready")
        if targets:
            self.wait_for(f"count(up) == {len(targets)}")


class VictoriaMetrics(_Server):
    def __init__(self, civitals):
        self._civitals, self.address = civitals, free_address()
        self.start()

    def start(self):
        options = [f"-httpListenAddr={self.address}", "-storageDataPath=victoria", "-search.disableCache"]
        with (self._civitals.folder / "victoria.log").open("ab") as log:
            command = [program("victoria-metrics"), *options, "-search.latencyOffset=1s"]
            self.process = self._civitals.spawn(command, stdout=log, stderr=log)
        self._wait_until_ready("/health")

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def flush(self):
        self.request("/internal/force_flush")

    def wait_for(self, expression):
        return wait_for(lambda: self.flush() or self.query(expression), expression)
