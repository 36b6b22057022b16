"""What Grafana does between a dashboard's JSON and the drawing: variables, queries, transformations and links."""

import json
import math
import re
import urllib.parse

from rigs import REPOSITORY

DASHBOARDS = {file.stem: json.loads(file.read_text()) for file in REPOSITORY.glob("deploy/grafana/dashboards/*.json")}


class View:
    """One dashboard, as somebody has opened it. A variable that is not chosen has its default."""

    def __init__(self, server, name, start, end, step, **chosen):
        self.server, self.name, self.metrics = server, name, DASHBOARDS[name]
        self.start, self.end, self.step, self.chosen = start, end, step, chosen
        self.panels = {each["title"]: each for each in self.metrics["panels"]}
        self.variables = {each["name"]: each for each in self.metrics["templating"]["list"]}
        assert chosen.keys() <= self.variables.keys()

    def _pattern(self, name):
        variable = self.variables[name]
        if name not in self.chosen and variable.get("includeAll"):
            return variable["allValue"]
        value = self.chosen.get(name) or (self.options(name)[0] if variable["type"] == "query" else variable["query"])
        values = [value] if isinstance(value, str) else value
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", each) for each in values]
        return f"({'|'.join(escaped)})" if escaped[1:] else escaped[0]

    def interpolate(self, text, step=None):
        step = step or self.step
        builtin = {
            "interval": f"{step}s",
            "rate_interval": f"{4 * step}s",
            "range": f"{round(self.end - self.start)}s",
            "to": str(round(self.end * 1000)),
            "from": str(round(self.start * 1000)),
        }
        return re.sub(
            r"\$__(\w+)|\$\{(\w+):regex\}", lambda it: builtin[it[1]] if it[1] else self._pattern(it[2]), text
        )

    def options(self, name):
        asked = self.interpolate(self.variables[name]["query"])
        selector, label = re.fullmatch(r"label_values\((.+),\s*(\w+)\)", asked).groups()
        return self.server.api(f"label/{label}/values", start=self.start, end=self.end, **{"match[]": selector})

    def _over_time(self, expression, step):
        start, end = (t // step * step for t in (self.start, self.end))
        query = self.interpolate(expression, step)
        found = self.server.api("query_range", query=query, start=start, end=end, step=step)["result"]
        return [(each["metric"], [(t, float(value)) for t, value in each["values"]]) for each in found]

    def ask(self, panel, target):
        """Each series' labels, with its times and values."""
        if target["instant"]:
            found = self.server.query(self.interpolate(target["expr"]), time=self.end)
            return [(labels, [(self.end, value)]) for labels, value in found]
        fitting = math.ceil((self.end - self.start) / panel.get("maxDataPoints", math.inf))
        return self._over_time(target["expr"], max(self.step, fitting, _seconds(panel.get("interval", "0m"))))

    def lines(self, title):
        """A graph's values by their legends."""
        panel = self.panels[title]
        found = [
            (_format(target["legendFormat"], labels), [value for _, value in points])
            for target in panel["targets"]
            for labels, points in self.ask(panel, target)
        ]
        assert len(dict(found)) == len(found), "two lines have the same legend"
        return dict(found)

    def number(self, title):
        ((_, ((_, value),)),) = self.ask(self.panels[title], *self.panels[title]["targets"])
        return value

    def table(self, title):
        """Its rows before they are transformed."""
        (target,) = self.panels[title]["targets"]
        assert target["format"] == "table"
        series = self.ask(self.panels[title], target)
        empty = dict.fromkeys(sorted({name for labels, _ in series for name in labels}), "")
        return [
            {"Time": t * 1000, **empty, **labels, "Value": value} for labels, points in series for t, value in points
        ]

    def rows(self, title):
        rows = self.table(title)
        for step in self.panels[title]["transformations"]:
            rows = rows and _TRANSFORMATIONS[step["id"]](rows, **step["options"])
        for column, mappings in self._settings(title, "mappings").items():
            words = {value: each["text"] for mapping in mappings for value, each in mapping["options"].items()}
            rows = [row | {column: words.get(row[column], row[column])} if column in row else row for row in rows]
        return rows

    def _settings(self, title, name):
        """By column."""
        overrides = self.panels[title]["fieldConfig"].get("overrides", ())
        return {
            it["matcher"]["options"]: each["value"]
            for it in overrides
            for each in it["properties"]
            if each["id"] == name
        }

    def annotations(self):
        (query,) = self.metrics["annotations"]["list"]
        assert query["useValueForTime"]
        found = self._over_time(query["expr"], _seconds(query["step"]))
        return {
            (value / 1000, _format(query["titleFormat"], labels), *map(labels.get, query["tagKeys"].split(",")))
            for labels, points in found
            for _, value in points
        }

    def link(self, title, row, column):
        (link,) = self._settings(title, "links")[column]

        def cell(found):
            value = row[found[1] or column]
            return urllib.parse.quote(value, safe="") if found[2] == ":percentencode" else str(value)

        return re.sub(r"\$\{(?:__data\.fields\.(\w+)|__value\.raw)([:.]\w+)\}", cell, link["url"])

    def click(self, title, row, column):
        url = urllib.parse.urlsplit(self.link(title, row, column))
        chosen = {key[4:]: value for key, value in urllib.parse.parse_qsl(url.query) if key.startswith("var-")}
        return View(self.server, url.path.removeprefix("/d/civitals-"), self.start, self.end, self.step, **chosen)


def _seconds(minutes):
    return 60 * int(minutes.removesuffix("m"))


def _format(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels[found[1]], template)


def _sort_by(rows, sort):
    (order,) = sort
    return sorted(rows, key=lambda row: row[order["field"]], reverse=order.get("desc", False))


def _filter_fields(rows, include=None, exclude=None):
    """As in Grafana, a column that no series has is left out."""
    wanted = set(include["names"]) if include else rows[0].keys() - exclude["names"]
    return [{name: value for name, value in row.items() if name in wanted} for row in rows]


def _organize(rows, **options):
    order, titles = options["indexByName"], options["renameByName"]
    return [{titles[name]: row[name] for name in sorted(row, key=order.get)} for row in rows]


def _to_matrix(rows, **options):
    across, down, value = (options[f"{each}Field"] for each in ("column", "row", "value"))
    empty = dict.fromkeys(row[across] for row in rows)
    matrix = {row[down]: {f"{down}\\{across}": row[down], **empty} for row in rows}
    for row in rows:
        matrix[row[down]][row[across]] = row[value]
    return list(matrix.values())


def _convert(rows, conversions):
    assert all(each["targetField"] in rows[0] for each in conversions)
    return rows


_TRANSFORMATIONS = {
    "sortBy": _sort_by,
    "filterFieldsByName": _filter_fields,
    "organize": _organize,
    "groupingToMatrix": _to_matrix,
    "convertFieldType": _convert,
}
