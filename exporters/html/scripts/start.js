// Ties the verdict, the timeline, the table and the address together.

function makePanels() {
  const curvesOf = (chart, device = null) => data.curves.filter((each) => each.chart === chart && each.device === device);
  const devices = [...new Set(data.curves.map((each) => each.device).filter(Boolean))];
  const charts = [
    { title: "CPU cores", curves: curvesOf("cpu"), plotHeight: 56 },
    { title: "Memory", curves: curvesOf("memory"), plotHeight: devices.length ? 110 : 160, growth: "growth", limit: data.limit },
    ...devices.map((device) => {
      const [name, limit] = Object.hasOwn(data.devices, device) ? data.devices[device] : [device, null];
      const title = `GPU memory: ${name}${devices.length > 1 && name !== device ? ` (${device.slice(0, 12)})` : ""}`;
      return { title, curves: curvesOf("gpu", device), plotHeight: devices.length > 2 ? 90 : 160, growth: "gpu_growth", limit, limitName: "Capacity" };
    }),
  ];
  const lanes = tests.some((test) => test.start !== null) ? [new Lanes(data.lanes)] : [];
  return [...charts.map((each) => new Chart(each)).filter((chart) => chart.curves.length), ...lanes];
}

function makeTimeline() {
  const panels = makePanels(), first = Math.min(...data.curves.map((each) => each.seconds[0]), tests.find((test) => test.start !== null)?.start ?? Infinity);
  const start = first < 0.5 ? 0 : first; // a step may begin late in its job
  const end = tests.reduce((last, test) => Math.max(last, test.end), Math.max(start + Math.max(data.seconds ?? 0, 0.01), ...findings.map((each) => each.at)));
  return panels.length ? new Timeline(document.getElementById("timeline"), panels, start, end) : null;
}

const timeline = makeTimeline(), table = tests.length ? new Table(document.getElementById("tests")) : null;
const keepAddress = addressKeeper(() => ({
  ...(timeline?.isZoomed && { from: timeline.from, to: timeline.to }),
  ...(table && { test: table.chosen, search: table.search.value, only: table.only.value, sort: table.sort !== table.usualSort && table.sort }),
}));
// Once the whole of a change has been made.
const onChange = () => queueMicrotask(keepAddress);

function select(test, unfilters = true) {
  table?.select(test, unfilters);
  timeline?.outline(test);
  showChosen(document.getElementById("chosen"), test);
  onChange();
}

function choose(test, zooms = false) {
  select(test);
  if (zooms) timeline?.zoomTo(test);
  timeline?.draw();
}

// Only something that leads elsewhere scrolls the page.
function goTo(part, control) {
  part.section.scrollIntoView({ block: "start" });
  control.focus({ preventScroll: true });
}

function followAddress(scrolls) {
  const view = viewInAddress();
  table?.show(view);
  select(view.test, false);
  timeline?.view(view.from, view.to);
  if (scrolls && timeline?.isZoomed) goTo(timeline, timeline.canvas);
  else if (scrolls && table && (view.test || table.shown.length < tests.length)) goTo(table, table.grid);
}

function linkTheVerdict() {
  const names = [...document.querySelectorAll("code[data-test]")];
  const named = testsNamed([...names.map((name) => name.dataset.test), ...findings.map((each) => each.victim).filter(Boolean)]);
  for (const name of names.filter((each) => named.has(each.dataset.test))) {
    const test = named.get(name.dataset.test), link = Object.assign(element("a"), { href: `#${new URLSearchParams({ test: test.id })}`, draggable: false });
    name.replaceWith(link);
    link.append(name);
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (getSelection().containsNode(name, true) && !getSelection().isCollapsed) return; // it is being copied
      choose(test, true);
      if (timeline?.lanes) goTo(timeline, timeline.canvas);
      else goTo(table, table.grid);
    };
  }
  for (const finding of timeline?.findings ?? []) {
    const button = document.querySelector(`[data-finding="${finding.number}"]`);
    button.hidden = false;
    button.onclick = () => {
      if (named.has(finding.victim)) select(named.get(finding.victim));
      goTo(timeline, timeline.canvas);
      pointByKey(timeline, finding.at, timeline.stopAt(finding.at));
    };
  }
}

if (timeline) listenToTheTimeline(Object.assign(timeline, { onView: onChange }), choose);
if (table) Object.assign(table, { onChoice: choose, onChange });
linkTheVerdict();
copyIdsExactly();
addEventListener("hashchange", () => followAddress(true));
// After a reload, or on coming back, the browser restores where the reader was.
followAddress(performance.getEntriesByType("navigation")[0]?.type === "navigate");
document.body.dataset.readyAt = performance.now();
