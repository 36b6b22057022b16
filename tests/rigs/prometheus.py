"""A real Prometheus on loopback, scraping one agent with the configuration that we ship."""

import json
import re
import urllib.error
import urllib.parse
import urllib.request

from rigs import REPOSITORY, program, wait_for


class Prometheus:
    def __init__(self, civitals, target):
        shipped = (REPOSITORY / "deploy/prometheus/prometheus.yml").read_text()
        config = civitals.write("prometheus.yml", shipped.replace("127.0.0.1:10946", target).replace("15s", "500ms"))
        log = civitals.folder / "prometheus.log"
        options = [f"--config.file={config}", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"]
        with log.open("wb") as file:
            civitals.spawn([program("prometheus"), *options], stderr=file)
        listening = r'Listening on"? address=(127\.0\.0\.1:[1-9]\d*)'
        self._address = wait_for(lambda: re.search(listening, log.read_text()), "Prometheus to listen")[1]
        self.wait_for("up == 1")

    def query(self, expression):
        """The labels and the value of each series."""
        url = f"http://{self._address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60)
        except urllib.error.HTTPError as error:
            if error.code == 503:  # still starting
                return []
            raise
        return [(each["metric"], float(each["value"][1])) for each in json.load(reply)["data"]["result"]]

    def wait_for(self, expression):
        return wait_for(lambda: self.query(expression), expression)
