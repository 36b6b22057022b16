// One drawing of the canvas: its scale of time, its colours, and the shapes that all panels share.

const FLAGS = 24, AXIS = 22, LEGEND_LINE = 17;

class Frame {
  constructor(canvas, from, to) {
    const width = canvas.clientWidth;
    Object.assign(this, { canvas, from, to, width, left: width < 500 ? 62 : 78, right: width - 12, colours: {} });
    Object.assign(this, { pen: canvas.getContext("2d"), style: getComputedStyle(canvas) });
  }

  clear(height) {
    const { canvas, pen } = this;
    this.height = height;
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
  }

  colour(name) {
    return (this.colours[name] ??= this.style.getPropertyValue(`--${name}`));
  }

  xAt(t) {
    return this.left + ((t - this.from) / (this.to - this.from)) * (this.right - this.left);
  }

  timeAt(x) {
    return this.from + ((x - this.left) / (this.right - this.left)) * (this.to - this.from);
  }

  shows(span) {
    return overlaps(span, this.from, this.to);
  }

  useFont(pixels, weight = 400) {
    this.pen.font = `${weight} ${pixels}px ${this.style.fontFamily}`;
  }

  widthOf(text) {
    return this.pen.measureText(text).width;
  }

  write(text, x, y, tone, textAlign = "left") {
    Object.assign(this.pen, { textAlign, fillStyle: this.colour(tone) }).fillText(text, x, y);
  }

  // As much of the text's start, or else its end, as fits.
  fitted(text, room, keepsEnd = false) {
    const cut = (length) => (keepsEnd ? `…${text.slice(-length)}` : `${text.slice(0, length)}…`);
    let [shown, length] = [text, Math.min(text.length, Math.ceil(room / 4))];
    while (this.widthOf(shown) > room && length > 1) shown = cut(--length);
    return shown;
  }

  line(x1, y1, x2, y2, tone, dashes = []) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: this.colour(tone), lineWidth: 1 }).setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(Math.round(x1) + 0.5, Math.round(y1) + 0.5);
    pen.lineTo(Math.round(x2) + 0.5, Math.round(y2) + 0.5);
    pen.stroke();
    pen.setLineDash([]);
  }

  rule(y, tone, dashes) {
    this.line(this.left, y, this.right, y, tone, dashes);
  }

  dot(x, y, radius, tone) {
    const { pen } = this;
    pen.fillStyle = this.colour(tone);
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
  }

  // Fills a stretch of time, at `least` so many pixels wide. Returns where, as [x, width].
  fill({ start, end }, y, height, tone, least) {
    const x = Math.floor(clamp(this.xAt(start), this.left, this.right - least)), exact = Math.min(this.right, this.xAt(end)) - x;
    const width = Math.max(least, exact > 6 ? Math.floor(exact) - 1 : Math.ceil(exact));
    this.pen.fillStyle = this.colour(tone);
    this.pen.fillRect(x, y, width, height);
    return [x, width];
  }

  // Places a panel's title and its legend, on as many lines as they need.
  heading(title, legend) {
    const left = this.width < 500 ? 0 : this.left;
    this.useFont(13, 600);
    const shown = this.fitted(title, this.width - left);
    let [x, y] = [left + this.widthOf(shown) + 18, 12];
    this.useFont(12);
    const entries = legend.map(([name, tone]) => {
      const width = 14 + this.widthOf(name);
      if (x + width > this.width) [x, y] = [left, y + LEGEND_LINE];
      x += width + 16;
      return { name, tone, x: x - width - 16, y };
    });
    return { title: shown, left, entries, height: y + 16 };
  }

  drawHeading({ title, left, entries }, top) {
    this.useFont(13, 600);
    this.write(title, left, top + 12, "text");
    this.useFont(12);
    for (const { name, tone, x, y } of entries) {
      this.pen.fillStyle = this.colour(tone);
      this.pen.fillRect(x, top + y - 5, 9, 9);
      this.write(name, x + 14, top + y, "quiet");
    }
  }
}
