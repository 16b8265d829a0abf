// <time-chart>: stacked values and lines over time. charts.py describes its input, which is the
// attribute data-chart or an argument of `show`.

const AXIS_WIDTH = 46, AXIS_HEIGHT = 22, HEADROOM = 8, MOST_TOOLTIP_ROWS = 20;

// The least round number that holds the value, and whose half is round too.
function axisTop(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 3, 4, 6, 8, 10].map((times) => times * power)
    .find((top) => top >= value && (value < 1 || top % 2 === 0));
}

const axisNumber = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const swatch = ({ colour, mark }) => html("i", { class: `swatch ${mark}`, "--tone": colour });

class TimeChart extends HTMLElement {
  static observedAttributes = ["data-chart"];
  #chart; #onSelect; #plot; #cursor; #tooltip; #slot; #y; #width;
  #period = null;
  #marks = [];

  connectedCallback() {
    new ResizeObserver(() => this.clientWidth !== this.#width && this.#draw()).observe(this);
    this.tabIndex = 0;
    this.role = "group";
    this.onblur = () => this.#inspect(null);
    this.onkeydown = (event) => this.#press(event);
  }

  attributeChangedCallback(name, before, text) {
    this.show(JSON.parse(text));
  }

  // `onSelect` gets the index of a period that is clicked.
  show(chart, onSelect) {
    this.#chart = chart;
    this.#onSelect = onSelect;
    this.#draw();
  }

  #draw() {
    this.#width = this.clientWidth;
    if (!this.#chart || !this.#width) return;
    const { title, periods, series, top: leastTop } = this.#chart;
    this.ariaLabel = `${title}. The arrow keys read its values.`;
    if (!periods.length) return void fill(this, {}, [html("p", { class: "empty" }, title)]);

    const height = parseInt(getComputedStyle(this).getPropertyValue("--height"));
    const floor = height - AXIS_HEIGHT;
    let stacked = periods.map(() => 0);
    const layers = series.map(({ values, mark }) => mark === "fill"
      ? [stacked, stacked = stacked.map((below, at) => below + values[at])] : [values, values]);
    const highest = Math.max(0, ...layers.map(([, upper]) => Math.max(...upper)));
    const top = leastTop && leastTop >= highest - 0.01 ? leastTop : axisTop(highest);
    this.#slot = (this.#width - AXIS_WIDTH) / periods.length;
    this.#y = (value) => floor - (value / top) * (floor - HEADROOM);

    this.#marks = series.map((each, index) => svg("path",
      { class: each.mark, "--tone": each.colour, d: this.#path(each.mark, ...layers[index]) }));
    this.#cursor = svg("rect", { class: "cursor", height: floor });
    this.#tooltip = html("div", { class: "tooltip", role: "status", hidden: "" });
    this.#plot = svg("svg", {
      viewBox: `0 0 ${this.#width} ${height}`,
      role: "img",
      "aria-label": title,
      class: this.#onSelect ? "selectable" : "",
      onpointermove: (event) => this.#point(event),
      onpointerdown: (event) => this.#point(event),
      onpointerleave: (event) => event.pointerType === "mouse" && this.#inspect(null),
      onclick: () => this.#period !== null && this.#onSelect?.(this.#period),
    }, this.#axes(top, floor), this.#marks, this.#cursor);
    fill(this, {}, [this.#plot, this.#legend(), this.#tooltip]);
    this.#inspect(this.#period < periods.length ? this.#period : null);
  }

  #x(position) {
    return AXIS_WIDTH + position * this.#slot;
  }

  #path(mark, lower, upper) {
    const steps = (values) => values.flatMap((value, at) =>
      [at, at + 1].map((position) => `${this.#x(position)},${this.#y(value)}`));
    if (mark !== "fill") return `M${steps(upper).join(" ")}`;
    if (this.#chart.continuous) return `M${[...steps(upper), ...steps(lower).reverse()].join(" ")}Z`;
    const width = Math.min(this.#slot * 0.8, 64);
    return upper.map((value, at) => {
      const base = this.#y(lower[at]), tall = Math.max(base - this.#y(value), 1);
      return value > lower[at] ? `M${this.#x(at + 0.5) - width / 2},${base}v${-tall}h${width}v${tall}Z` : "";
    }).join("");
  }

  #axes(top, floor) {
    const levels = [0, top / 2, top].flatMap((value) => [
      svg("line", { x1: AXIS_WIDTH, x2: this.#width, y1: this.#y(value), y2: this.#y(value) }),
      svg("text", { x: AXIS_WIDTH - 8, y: this.#y(value) + 4, "text-anchor": "end" }, axisNumber.format(value)),
    ]);
    const { ticks } = this.#chart;
    const needed = 16 + 7 * Math.max(...ticks.map(([, text]) => text.length));
    const every = ticks.length > 1 ? Math.ceil(needed / (this.#slot * (ticks[1][0] - ticks[0][0]))) : 1;
    const times = ticks.flatMap(([position, text], index) => {
      const x = this.#x(position);
      if (index % every || x + needed / 2 - 8 > this.#width) return [];
      return [
        svg("line", { x1: x, x2: x, y1: floor, y2: floor + 4 }),
        svg("text", { x, y: floor + 17, "text-anchor": "middle" }, text),
      ];
    });
    return [...levels, ...times];
  }

  #legend() {
    return html("div", { class: "legend" }, this.#chart.series.map((each, index) => html("span", {
      onpointerenter: () => this.#highlight(index),
      onpointerleave: () => this.#highlight(-1),
    }, swatch(each), each.name)));
  }

  #highlight(wanted) {
    this.#marks.forEach((mark, index) => mark.classList.toggle("faded", wanted >= 0 && index !== wanted));
  }

  #point(event) {
    const x = event.clientX - this.#plot.getBoundingClientRect().left;
    const period = Math.floor((x - AXIS_WIDTH) / this.#slot);
    const inside = period >= 0 && period < this.#chart.periods.length;
    this.#inspect(inside ? period : null, this.#chart.series[this.#marks.indexOf(event.target)]);
  }

  #press(event) {
    const last = this.#chart.periods.length - 1, at = this.#period;
    if (event.key === "Enter" && at !== null) return this.#onSelect?.(at);
    const next = { ArrowLeft: (at ?? last + 1) - 1, ArrowRight: (at ?? -1) + 1, Home: 0, End: last }[event.key];
    if (next === undefined || last < 0) return;
    event.preventDefault();
    this.#inspect(Math.min(Math.max(next, 0), last));
  }

  // Shows one period's values, from the top of the stack down. `pointed` is the series to stress.
  #inspect(period, pointed) {
    this.#period = period;
    if (!this.#tooltip) return;
    this.#tooltip.hidden = period === null;
    fill(this.#cursor, { x: this.#x(period), width: period === null ? 0 : this.#slot }, []);
    if (period === null) return;
    const { periods, series } = this.#chart;
    const present = series.filter((each) => each.values[period] || series.length <= 3);
    const largest = present.toSorted((a, b) => b.values[period] - a.values[period]).slice(0, MOST_TOOLTIP_ROWS);
    const rows = present.filter((each) => each === pointed || largest.includes(each)).reverse();
    fill(this.#tooltip, {}, [
      html("b", {}, periods[period]),
      rows.map((each) => html("p", { class: each === pointed ? "pointed" : "" },
        swatch(each), html("span", {}, each.name), number(each.values[period]))),
      present.length > rows.length && html("p", {}, `and ${present.length - rows.length} more`),
      !present.length && html("p", {}, "Nothing"),
    ]);
    const width = this.#tooltip.offsetWidth, right = this.#x(period + 1) + 10;
    const left = right + width <= this.#width ? right : this.#x(period) - 10 - width;
    this.#tooltip.style.left = `${Math.max(left, 0)}px`;
  }
}

customElements.define("time-chart", TimeChart);
