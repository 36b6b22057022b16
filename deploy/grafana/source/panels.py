"""The few kinds of panel and variable that the dashboards are made of."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import links
import queries
from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from links import Link

from civitals.exporters import labels
from civitals.monitor.model.kinds import KINDS

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
Panel = Any  # the SDK's builders of panels share no base class


class Column(NamedTuple):
    field: str  # a label, or Value
    title: str
    link: Link | None = None
    width: int | None = None
    words: dict[str, str] | None = None  # to show in place of its values


MACHINE = Column("instance", "Machine", links.to_runner())
REPOSITORY, JOB, RUNNER = Column("repository", "Repository"), Column("job_name", "Job"), Column("runner", "Runner")
TEST = Column("test", "Test", links.to_test("Test"))
FINDING = Column(
    "finding",
    "What happened",
    words={
        f"{kind.name}/{cause}": labels.title(kind.name, cause)
        for kind in KINDS.values()
        for cause in (*kind.causes, "unknown")
    },
)
VICTIM, CONTRIBUTOR = (Column(role, labels.ROLES[role], links.to_test(None)) for role in ("victim", "contributor"))


def with_finding(expression: str) -> str:
    """Adds the label that FINDING shows."""
    return f'label_join({expression}, "finding", "/", "kind", "cause")'


def _panel(builder: Panel, title: str, description: str, unit: str, width: int, height: int) -> Panel:
    return builder.title(title).description(description).unit(unit).datasource(SOURCE).span(width).height(height)


def _query(expression: str, number: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).ref_id("ABCDEFGH"[number]).datasource(SOURCE)


def _data_link(link: Link) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(link["title"]).url(link["url"])


def _step(name: str, **options: object) -> models.DataTransformerConfig:
    return models.DataTransformerConfig(id_val=name, options=options)


def number(title: str, description: str, expression: str, link: Link, width: int, alarming: bool = True) -> Panel:
    colours = [models.Threshold(color="green"), *[models.Threshold(value=1, color="red")] * alarming]
    return (
        _panel(stat.Panel(), title, description, "short", width, 4)
        .with_target(_query(f"{expression} or vector(0)").instant())
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(colours))
        .data_links([_data_link(link)])
    )


def graph(title: str, description: str, unit: str, lines: dict[str, str], link: Link, width: int = 12) -> Panel:
    """`lines` has each query by its legend. Limits and capacities are dashed."""
    panel = _panel(timeseries.Panel(), title, description, unit, width, 8).min(0).data_links([_data_link(link)])
    for index, (legend, expression) in enumerate(lines.items()):
        panel.with_target(_query(expression, index).range().legend_format(legend))
        if legend.endswith(("limit", "capacity")):
            dashed = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
            panel.override_by_query("ABCDEFGH"[index], [dashed])
    legend_box = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    return panel.legend(legend_box).tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))


def as_bars(panel: Panel) -> Panel:
    stacked = common.StackingConfig().mode(styles.StackingMode.NORMAL)
    bars = panel.draw_style(styles.GraphDrawStyle.BARS).fill_opacity(80).stacking(stacked).decimals(0)
    return bars.max_data_points(72).interval("1m")  # at finer steps VictoriaMetrics repeats the last bar


def rows(
    title: str,
    description: str,
    unit: str,
    expression: str,
    columns: Sequence[Column],
    width: int = 12,
    height: int = 8,
) -> Panel:
    """One row for each series, the highest value first."""
    titles = {each.field: each.title for each in columns}
    panel = (
        _panel(table.Panel(), title, description, "string", width, height)
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(_step("sortBy", sort=[{"field": "Value", "desc": True}]))
        .with_transformation(_step("filterFieldsByName", include={"names": list(titles)}))
        .with_transformation(
            _step("organize", indexByName={field: index for index, field in enumerate(titles)}, renameByName=titles)
        )
        .filterable(True)
    )
    for column in columns:
        settings = {
            "unit": unit if column.field == "Value" else None,
            "links": column.link and [column.link],
            "custom.width": column.width,
            "mappings": column.words
            and [{"type": "value", "options": {value: {"text": text} for value, text in column.words.items()}}],
        }
        if chosen := [models.DynamicConfigValue(name, value) for name, value in settings.items() if value]:
            panel.override_by_name(column.title, chosen)
    return panel


def findings_table(title: str, description: str, *selectors: str, height: int = 10) -> Panel:
    columns = [
        Column("Value", "When", links.TO_THE_MOMENT, 130),
        Column("severity", "Severity", width=100),
        FINDING,
        VICTIM,
        CONTRIBUTOR,
        JOB._replace(width=130),
        REPOSITORY._replace(width=130),
        MACHINE._replace(width=130),
        Column("run_url", "Run", links.TO_THE_LOG, 100),
        Column("job_id", "Recording", width=190),
    ]
    description += " The test that was hit need not be at fault. On the machine, `civitals report RECORDING` says more."
    expression = with_finding(f"topk(100, {queries.either(*map(queries.findings, selectors))})")
    return rows(title, description, "dateTimeFromNow", expression, columns, 24, height)


def unclaimed_kill_count(machines: str, link: Link) -> Panel:
    kills = f"round(sum(increase(civitals_host_unclaimed_oom_kills_total{{{machines}}}[$__range])))"
    return number("OOMs of no job", "Kills that no job claims, so no verdict tells of them.", kills, link, 4)


def unclaimed_kills_table(machines: str, width: int) -> Panel:
    series = f"civitals_host_unclaimed_oom_kill_timestamp_seconds{{{machines}}}"
    when = f"round(1000 * ({queries.in_range(series)} or {queries.published_later(series)}))"
    return rows(
        "Killed outside any job",
        "The latest OOM kill of each, on machines whose daemon can read the kernel log. There, "
        "`journalctl -u civitals` says why a container was passed over.",
        "dateTimeFromNow",
        f"topk(100, max by (instance, process, container) ({when}) >= $__from <= $__to)",
        [
            Column("Value", "When", links.TO_THE_MOMENT, 130),
            Column("process", "Process"),
            Column("container", "Container"),
            MACHINE,
        ],
        width,
        4,
    )


def lanes(title: str, description: str, expression: str, link: Link) -> Panel:
    """`expression` has one series at a time for each `lane`, and its `test` is what the lane shows."""
    time = "Time\\lane"
    # A lane that is always there gives every point a row, so that the others end when their tests do.
    clock = queries.tagged(queries.tagged("vector(0)", "lane", "clock"), "test", "none")
    return (
        _panel(statetimeline.Panel(), title, description, "string", 24, 7)
        .with_target(_query(queries.either(expression, clock)).range().format(PromQueryFormat.TABLE))
        .with_transformation(_step("sortBy", sort=[{"field": "Time"}]))
        .with_transformation(
            _step("groupingToMatrix", columnField="lane", rowField="Time", valueField="test", emptyValue="null")
        )
        .with_transformation(_step("convertFieldType", conversions=[{"targetField": time, "destinationType": "time"}]))
        .with_transformation(_step("filterFieldsByName", exclude={"names": ["clock"]}))
        .line_width(2)  # a lane has one colour, and this parts its tests
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .legend(common.VizLegendOptions().show_legend(False))
        .data_links([_data_link(link)])
    )


def choice(label: str, title: str, series: str, several: bool = True) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    everything = models.VariableOption(selected=True, text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(".*").current(everything) if several else variable


def job_filters(within: str = "") -> list[dashboard.QueryVariable]:
    narrower = ", ".join(filter(None, [within, queries.matching("repository")]))
    return [
        choice(
            "repository", "Repository", f"civitals_job_processes{{{within}}}" if within else "civitals_job_processes"
        ),
        choice("job_name", "Job", f"civitals_job_processes{{{narrower}}}"),
    ]


def page(name: str, title: str, description: str, variables: Sequence[Any], panels: Sequence[Panel]) -> Any:
    others = dashboard.DashboardLink("civitals").type(models.DashboardLinkType.DASHBOARDS).tags(["civitals"])
    board = (
        dashboard.Dashboard(f"civitals: {title}")
        .uid(f"civitals-{name}")
        .description(description)
        .tags(["civitals"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in variables:
        board.with_variable(variable)
    for index, panel in enumerate(panels, 1):
        board.with_panel(panel.id(index))
    return board
