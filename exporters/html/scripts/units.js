// Figures as people read them, and round numbers for an axis.

const MIB = 2 ** 20, GIB = 2 ** 30;

function size(bytes) {
  if (bytes >= GIB) return `${(bytes / GIB).toFixed(1)} GiB`;
  return `${(bytes / MIB).toFixed(bytes >= MIB / 20 && bytes < 10 * MIB ? 1 : 0)} MiB`;
}

function duration(seconds) {
  if (seconds < 0.0995) return `${(seconds * 1000).toFixed(seconds < 0.00995 ? 1 : 0)}ms`;
  if (seconds < 59.95) return `${seconds.toFixed(seconds < 0.995 ? 2 : 1)}s`;
  return clock(Math.round(seconds), 1);
}

// A moment of the job, as exact as `step` calls for.
function clock(seconds, step) {
  const digits = Math.min(6, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)));
  const total = Number(seconds.toFixed(digits)), minutes = Math.floor(total / 60), rest = (total % 60).toFixed(digits);
  if (!minutes) return `${rest}s`;
  const last = step >= 60 ? "" : `${total % 60 < 10 ? "0" : ""}${rest}s`;
  return minutes < 60 ? `${minutes}m${last}` : `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}m${last}`;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((each) => each * power >= least);
}

function timeStep(least) {
  if (least <= 10) return roundStep(least);
  return [15, 30, 60, 120, 300, 600, 900, 1800].find((each) => each >= least) ?? 3600 * roundStep(Math.max(1, least / 3600));
}

function bytesStep(least) {
  return Math.max(MIB, 2 ** Math.ceil(Math.log2(least)));
}

function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

// `holds` is false up to some item, and true from there on.
function firstIndexWhere(items, holds) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The index of the last of the sorted `times` that is not after `t`, or -1.
function indexAt(times, t) {
  return firstIndexWhere(times, (each) => each > t) - 1;
}
