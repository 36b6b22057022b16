// The table of tests. Only the rows in view exist, so its size doesn't matter.

const HEAD = 40, TALLEST = 484, SPARE_ROWS = 12;

class Table {
  constructor(section) {
    Object.assign(this, { section, chosen: null, rows: new Map(), onChoice: () => {}, onChange: () => {} });
    for (const id of ["scroller", "search", "only", "order", "found"]) this[id] = section.querySelector(`#${id}`);
    Object.assign(this, { grid: section.querySelector("table"), head: section.querySelector("thead tr"), body: section.querySelector("tbody") });
    section.hidden = false;
    this.layout = new TableLayout(this.grid);
    // A sort is a column's key, with a minus before it for the largest first.
    const usual = ["gpu_growth", "growth", "peak", "time"].find((key) => COLUMNS.some((each) => each.key === key));
    this.usualSort = usual ? `-${usual}` : "id";
    this.order.append(...COLUMNS.flatMap(({ key, title }) => [new Option(`Sort: ${title} ↓`, `-${key}`), new Option(`Sort: ${title} ↑`, key)]));
    const badges = new Set(badgeSets.flat().map((badge) => badge.text));
    this.only.append(...["failed", "unfinished", "passed", "skipped", ...badges].map((each) => new Option(each)));
    this.listen();
  }

  listen() {
    this.search.oninput = this.only.onchange = () => this.filter();
    this.order.onchange = () => this.sortBy(this.order.value);
    this.scroller.onscroll = () => this.draw();
    this.body.onclick = ({ target }) => {
      const row = target.closest("[data-row]"), selection = getSelection();
      const isBeingCopied = !selection.isCollapsed && this.body.contains(selection.anchorNode);
      if (row && !isBeingCopied) this.onChoice(this.shown[row.dataset.row], true);
    };
    this.grid.onkeydown = (event) => {
      const page = Math.floor((TALLEST - HEAD) / this.layout.rowHeight);
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity, Enter: 0 }[event.key];
      if (step === undefined || event.target !== this.grid || !this.shown.length) return;
      event.preventDefault();
      this.onChoice(this.shown[clamp(this.shown.indexOf(this.chosen) + step, 0, this.shown.length - 1)], step === 0);
    };
    new ResizeObserver(() => this.scroller.clientWidth !== this.width && this.arrange()).observe(this.section);
  }

  // Anything that the table doesn't offer counts as not given.
  show({ sort, only, search }) {
    const offered = (select, value) => [...select.options].some((option) => option.value === value);
    this.only.value = offered(this.only, only) ? only : "";
    this.search.value = search ?? "";
    this.sortBy(offered(this.order, sort) ? sort : this.usualSort);
  }

  // An unknown figure comes last either way.
  sortBy(sort) {
    const key = sort.replace("-", ""), sign = key === sort ? 1 : -1;
    if (sort !== this.sort) this.sorted = [...tests].sort((a, b) => (a[key] === null) - (b[key] === null) || sign * ((a[key] > b[key]) - (a[key] < b[key])));
    this.sort = this.order.value = sort;
    this.filter();
  }

  filter() {
    const words = this.search.value.toLowerCase().split(" ").filter(Boolean), only = this.only.value;
    const isWanted = (test) => !only || test.outcome === only || test.badges.some((badge) => badge.text === only);
    this.shown = this.sorted.filter((test) => isWanted(test) && words.every((word) => (test.lowered ??= test.id.toLowerCase()).includes(word)));
    const [shown, all] = [this.shown, tests].map((each) => each.length.toLocaleString("en"));
    this.found.value = shown === all ? all : `${shown} of ${all}`;
    this.grid.ariaRowCount = this.shown.length + 1;
    this.scroller.scrollTop = 0;
    this.arrange();
    this.onChange();
  }

  arrange() {
    const { layout, scroller } = this, top = scroller.scrollTop / (layout.rowHeight ?? 1);
    layout.fit((this.width = scroller.clientWidth), COLUMNS.find(({ key }) => key === this.sort.replace("-", "")));
    // Whatever the filter, or the page would jump as it got shorter.
    scroller.style.height = `${Math.min(TALLEST, HEAD + tests.length * layout.rowHeight + 1)}px`;
    this.grid.className = layout.hasTwoLines ? "two-lines" : "";
    this.order.hidden = layout.columns.length === COLUMNS.length;
    this.drawHeadings();
    this.rows.clear();
    this.draw();
    scroller.scrollTop = top * layout.rowHeight;
  }

  drawHeadings() {
    const focused = this.head.contains(document.activeElement) && document.activeElement.value;
    this.head.style.height = `${HEAD}px`;
    this.head.replaceChildren(...this.layout.columns.map((column) => {
      const { key, title, meaning, show } = column, button = element("button", "", titleLines(title).join("\n"));
      const [first, second] = show && key !== "start" ? [`-${key}`, key] : [key, `-${key}`];
      Object.assign(button, { value: key, title: meaning, onclick: () => this.sortBy(this.sort === first ? second : first) });
      const cell = element("th", show ? "" : "words", button);
      if (key !== "id") cell.style.width = `${this.layout.widths.get(column)}px`;
      if (this.sort === first || this.sort === second) cell.ariaSort = this.sort === key ? "ascending" : "descending";
      return cell;
    }));
    if (focused) this.head.querySelector(`[value=${focused}]`)?.focus({ preventScroll: true });
  }

  // Scrolls no further than it must. `unfilters` says whether a filter that hides the test gives way.
  select(test, unfilters) {
    this.chosen = test;
    if (test && unfilters && !this.shown.includes(test)) this.show({ sort: this.sort });
    const { scroller, layout: { rowHeight } } = this, top = this.shown.indexOf(test) * rowHeight;
    if (top >= 0) scroller.scrollTop = clamp(scroller.scrollTop, top + rowHeight + HEAD - scroller.clientHeight, top);
    this.draw();
  }

  // A row that stays in view is left alone, and so is any text that is selected in it.
  draw() {
    const { rowHeight } = this.layout, first = Math.max(0, Math.floor(this.scroller.scrollTop / rowHeight) - SPARE_ROWS);
    const end = Math.min(this.shown.length, first + Math.ceil(TALLEST / rowHeight) + 2 * SPARE_ROWS);
    const gap = (rows) => Object.assign(element("tr"), { style: `height: ${Math.max(0, rows) * rowHeight}px`, ariaHidden: true });
    if (!this.rows.size || this.rows.size !== end - first || !this.rows.has(first) || !this.rows.has(end - 1)) {
      const indices = Array.from({ length: end - first }, (_, offset) => first + offset);
      this.rows = new Map(indices.map((index) => [index, this.rows.get(index) ?? this.row(this.shown[index], index)]));
      this.body.replaceChildren(gap(first), ...this.rows.values(), gap(this.shown.length - end));
    }
    this.grid.removeAttribute("aria-activedescendant");
    for (const [index, row] of this.rows) {
      row.ariaSelected = this.shown[index] === this.chosen;
      if (this.shown[index] === this.chosen) this.grid.setAttribute("aria-activedescendant", row.id);
    }
  }

  row(test, index) {
    const { columns, rowHeight } = this.layout, pills = pillsOf(test);
    if (hasFailed(test) && !columns.some(({ key }) => key === "outcome")) pills.unshift(element("span", `pill ${test.outcome}`, test.outcome));
    const row = element("tr", "", ...columns.map((column) => {
      if (column.key === "id") return element("td", "words", element("div", "name", idElement(test.id, this.layout.roomForId(pills)), ...pills));
      const look = column.key === "outcome" ? test.outcome : test[column.key] === null ? "none" : "";
      return element("td", `${column.show ? "" : "words"} ${look}`, cellText(column, test));
    }));
    row.dataset.row = index;
    return Object.assign(row, { id: `row-${index}`, ariaRowIndex: index + 2, style: `height: ${rowHeight}px` });
  }
}
