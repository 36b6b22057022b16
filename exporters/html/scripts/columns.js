// A test's figures, as the table and the tip give them. Where they don't all fit, a lower `need` gives way first.

const COLUMNS = [
  { key: "id", title: "Test" },
  { key: "outcome", title: "Outcome", need: 7 },
  { key: "worker", title: "Worker", need: 3 },
  { key: "start", title: "Start", need: 4, show: (seconds) => clock(seconds, 0.1) },
  { key: "time", need: 8, show: duration },
  { key: "cpu", need: 0, show: duration },
  { key: "growth", need: 9, show: size, exactIf: "isExact" },
  { key: "retained", need: 5, show: size },
  { key: "peak", need: 1, show: size, exactIf: "isExact" },
  { key: "gpu_growth", need: 10, show: size, exactIf: "gpuIsExact" },
  { key: "gpu_retained", need: 6, show: size },
  { key: "gpu_peak", need: 2, show: size },
].map((column) => {
  const [title, meaning] = data.labels.columns[column.key] ?? [column.title, ""];
  return { ...column, title, meaning };
}).filter(({ key }) => (key === "worker" ? data.workers.length > 1 : tests.some((test) => test[key] !== null)));

function cellText(column, test) {
  const value = test[column.key];
  if (value === null) return "–";
  return column.show ? (column.exactIf && !test[column.exactIf] ? "≥ " : "") + column.show(value) : value;
}
