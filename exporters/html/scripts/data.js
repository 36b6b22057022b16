// The report, as data.py wrote it.

const data = JSON.parse(document.getElementById("data").textContent);
const badgeSets = data.badges.map((set) => set.map(([role, text]) => ({ role, text })));
const tests = data.tests.map((row) => ({
  id: row[0], outcome: row[1], badges: badgeSets[row[2]], worker: data.workers[row[3]][0], lane: data.workers[row[3]][1],
  start: row[4], time: row[5], end: row[4] + (row[5] ?? 0), cpu: row[6],
  isExact: row[7], peak: row[8], growth: row[9], retained: row[10],
  gpuIsExact: row[11] ?? 1, gpu_peak: row[12] ?? null, gpu_growth: row[13] ?? null, gpu_retained: row[14] ?? null,
}));
const events = data.events.map(([type, test, lane, start, seconds]) => ({ type, test, lane, start, seconds, end: start + seconds }));
const findings = data.findings.map(([at, severity, title, victim], index) => ({ at, severity, title, victim, number: index + 1 }));
delete data.tests;

function hasFailed(test) {
  return test.outcome === "failed" || test.outcome === "unfinished";
}

function overlaps(span, from, to) {
  return span.start <= to && span.end >= from;
}

// For each name, the attempt that a reader most likely means. The cases of a test also go by its name without brackets.
function testsNamed(names) {
  const wanted = new Set(names), found = new Map();
  const weight = (test, name) => (test.id === name) * 2 ** 62 + (test.badges.length > 0) * 2 ** 61 + hasFailed(test) * 2 ** 60 + (test.growth ?? 0);
  const offer = (name, test) => {
    if (wanted.has(name) && !(found.has(name) && weight(found.get(name), name) >= weight(test, name))) found.set(name, test);
  };
  for (const test of wanted.size ? tests : []) {
    offer(test.id, test);
    const bracket = test.id.indexOf("[", test.id.indexOf("::"));
    if (bracket > 0) offer(test.id.slice(0, bracket), test);
  }
  return found;
}
