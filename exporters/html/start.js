// Reads the page's data, and ties the verdict, the timeline and the table together.

const data = JSON.parse(document.getElementById("data").textContent);
const tests = data.tests.map(([id, outcome, role, lane, worker, start, seconds, cpu, isExact, peak, growth, retained, gpu, gpuGrowth]) => (
  { id, outcome, role, lane, worker, start, seconds, cpu, isExact, peak, growth, retained, gpu, gpuGrowth, end: start + (seconds ?? 0) }
));
const events = data.events.map(([type, test, measure, lane, start, seconds]) => ({ type, test, measure, lane, start, seconds, end: start + seconds }));

function missedSpikes(curve) {
  return tests.filter((test) => {
    if (!curve || test.start === null || test.growth < 16 * MIB) return false;
    const seen = curve.values.slice(Math.max(0, indexAt(curve.seconds, test.start)), indexAt(curve.seconds, test.end) + 1);
    return test.peak > 1.1 * Math.max(0, ...seen);
  });
}

function makePanels() {
  const curvesOf = (chart, device = null) => data.curves.filter((each) => each.chart === chart && each.device === device);
  const devices = [...new Set(data.curves.map((each) => each.device).filter(Boolean))], memory = curvesOf("memory");
  const charts = [
    { title: "CPU cores", curves: curvesOf("cpu"), height: 64 },
    { title: "Memory", curves: memory, height: 150, limit: data.limit, spikes: missedSpikes(memory.find((each) => each.name === "processes")) },
    ...devices.map((device) => {
      const [name, limit] = Object.hasOwn(data.devices, device) ? data.devices[device] : [device, null];
      const title = `GPU memory: ${name}${devices.length > 1 && name !== device ? ` (${device.slice(0, 12)})` : ""}`;
      return { title, curves: curvesOf("gpu", device), height: devices.length > 2 ? 80 : 130, limit, limitName: "Capacity" };
    }),
  ];
  const lanes = tests.some((test) => test.start !== null) ? [new Lanes(data.lanes, tests, events)] : [];
  return [...charts.filter((each) => each.curves.length).map((each) => new Chart(each)), ...lanes];
}

function makeTimeline() {
  const panels = makePanels(), firsts = [...data.curves.map((each) => each.seconds[0]), tests[0]?.start ?? Infinity];
  const findings = data.findings.map(([at, severity, name], index) => ({ at, severity, name, number: index + 1 })).filter((each) => each.at !== null);
  const first = Math.min(...firsts), start = first < 0.5 ? 0 : first; // a step may begin late in its job
  const end = tests.reduce((last, test) => Math.max(last, test.end), Math.max(start + Math.max(data.seconds ?? 0, 0.01), ...findings.map((each) => each.at)));
  return panels.length ? new Timeline(document.getElementById("timeline"), panels, { start, end, findings, gaps: data.gaps }) : null;
}

const timeline = makeTimeline(), table = tests.length ? new Table(document.getElementById("tests"), tests) : null;
if (timeline && table) {
  table.onChoice = (test) => timeline.showTest(test);
  timeline.onChoice = (test) => table.reveal(test);
}
for (const name of document.querySelectorAll("code[data-test]")) {
  const test = tests.find(({ id }) => id === name.textContent) ?? tests.find(({ id }) => id.startsWith(`${name.textContent}[`));
  if (test) {
    name.className = "linked";
    name.onclick = () => { table.reveal(test); timeline?.showTest(test); };
  }
}
document.body.dataset.readyAt = performance.now();
