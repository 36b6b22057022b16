// The highest point of a stretch of a curve, and which test made it.

function valueAt(curve, t) {
  return curve.values[indexAt(curve.seconds, t)] ?? 0;
}

// The highest value from one moment to another, and when it was sampled.
function highestIn(curve, from, to) {
  const highest = { value: 0, at: from };
  for (let index = Math.max(0, indexAt(curve.seconds, from)); curve.seconds[index] <= to; index++) {
    if (curve.values[index] > highest.value) Object.assign(highest, { value: curve.values[index], at: curve.seconds[index] });
  }
  return highest;
}

// The tests that ran then, with the one that best explains the curve's highest point first. `key` names its growth.
function makersOf(curve, key, from, to) {
  const peak = highestIn(curve, from, to);
  // A sample is drawn until the next one, by when its test may have ended.
  const isFresh = curve.chart === "memory" && from - peak.at < Math.max(0.25, curve.seconds.at(-1) / 1000);
  const wasSampled = (test) => test[key] >= MIB && overlaps(test, peak.at, peak.at + 0.005);
  const fit = (test) => {
    if (!wasSampled(test)) return 0;
    const before = Math.max(0, indexAt(curve.seconds, test.start));
    const rise = peak.value - Math.min(...curve.values.slice(before, before + 2), peak.value);
    return Math.min(test[key], rise) ** 2 / Math.max(test[key], rise);
  };
  return tests
    .filter((test) => test.start !== null && (overlaps(test, from, to) || (isFresh && fit(test) >= MIB)))
    .map((test) => [test, fit(test)])
    .sort(([a, aFit], [b, bFit]) => bFit - aFit || b[key] - a[key])
    .map(([test]) => test);
}
