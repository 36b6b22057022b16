// The box that says what is under the timeline's cursor.

const OTHERS_IN_A_TIP = 3;

function tipRow(name, tone, text) {
  const key = tone ? [Object.assign(element("i"), { style: `background: var(--${tone})` })] : [];
  return element("div", "", element("span", "", ...key, name), element("b", "", text));
}

// `values` are [name, colour, text]. `growth` names the figure of a test that the chart is about.
function showTip(tip, { x, y }, { values, tests: [test, ...others], growth }) {
  const rows = values.map((each) => tipRow(...each));
  if (test) {
    const keys = ["time", ...(growth === "gpu_growth" ? [growth, "gpu_retained"] : ["growth", "retained"])];
    const columns = COLUMNS.filter(({ key }) => keys.includes(key) && test[key] !== null);
    const state = [test.outcome, ...(data.workers.length > 1 ? [`on ${test.worker}`] : [])].join(" ");
    rows.push(element("code", "", test.id), element("div", "quiet", state, element("span", "", ...pillsOf(test))));
    rows.push(...columns.map((column) => tipRow(column.title, null, cellText(column, test))));
  }
  const lanes = new Set([test?.lane]);
  const beside = others.filter(({ lane }) => !lanes.has(lane) && lanes.add(lane)).slice(0, OTHERS_IN_A_TIP);
  if (beside.length) rows.push(element("p", "quiet", "On other workers"));
  for (const each of beside) rows.push(tipRow(idElement(each.id, 36), null, each[growth] >= MIB ? `+${size(each[growth])}` : each.worker));
  tip.replaceChildren(...rows);
  tip.hidden = false;

  // Beside the cursor if there is room, or else above or below it.
  const { offsetWidth: width, offsetHeight: height, parentElement: plot } = tip, box = plot.getBoundingClientRect();
  const left = [x + 16, x - 16 - width].find((each) => each >= 0 && each + width <= box.width);
  const fitsBelow = box.top + y + 16 + height <= innerHeight || box.top + y < height;
  const top = left === undefined ? (fitsBelow ? y + 16 : y - 16 - height) : Math.min(y + 16, box.height - height, innerHeight - box.top - height - 8);
  Object.assign(tip.style, { left: `${left ?? clamp(x - width / 2, 0, box.width - width)}px`, top: `${Math.max(top, 4 - box.top)}px` });
}
