const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const STEPS = [
  [SECOND, "second"], [10 * SECOND, "10 seconds"], [MINUTE, "minute"], [5 * MINUTE, "5 minutes"],
  [15 * MINUTE, "15 minutes"], [HOUR, "hour"], [3 * HOUR, "3 hours"], [6 * HOUR, "6 hours"],
  [DAY, "day"], [7 * DAY, "week"], [30 * DAY, "30 days"], [365 * DAY, "365 days"],
];
const MOST_BARS = 120, FEWEST_BARS = 12;

// The least of 2, 4, 6, 10, 20, … that holds the count, so that half of it is whole too.
function roundUp(count) {
  const power = 10 ** Math.floor(Math.log10(Math.max(count, 1)));
  return [2, 4, 6, 10].map((times) => times * power).find((top) => top >= count);
}

// Stacked bars of the rows, which are oldest first. A click on a period calls `zoom`.
function drawChart(rows, timeOf, decisionOf, decisions, zoom) {
  if (!rows.length) {
    put("#step");
    put("#chart", html("p", {}, "No records match."));
    return;
  }
  const first = timeOf(rows[0]), last = timeOf(rows.at(-1));
  const [step, stepName] = STEPS.find(([size]) => (last - first) / size < MOST_BARS) ?? STEPS.at(-1);
  const start = Math.floor(first / step) * step;
  const length = Math.max(Math.floor((last - start) / step) + 1, FEWEST_BARS);
  const periods = Array.from({ length }, () => decisions.map(() => 0));
  for (const row of rows) {
    periods[Math.floor((timeOf(row) - start) / step)][decisions.indexOf(decisionOf(row))]++;
  }

  const width = find("#chart").clientWidth, left = 48, floor = 128, height = 120;
  const top = roundUp(Math.max(...periods.map((counts) => counts.reduce((a, b) => a + b))));
  const slot = (width - left) / length;
  let labelEvery = Math.ceil(110 / slot);
  if (step < DAY && length * step > 3 * DAY) labelEvery = Math.ceil(labelEvery * step / DAY) * DAY / step;
  const shapes = [0, top / 2, top].flatMap((count) => {
    const y = floor - (count / top) * height;
    return [
      svg("line", { x1: left, x2: width, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, number(count)),
    ];
  });
  periods.forEach((counts, index) => {
    const x = left + index * slot, from = start + index * step;
    const when = clock(new Date(from).toISOString());
    let y = floor;
    counts.forEach((count, which) => {
      if (!count) return;
      const tall = Math.max((count / top) * height, 1);
      y -= tall;
      const box = { x: x + slot * 0.1, y, width: slot * 0.8, height: tall };
      shapes.push(svg("rect", { class: decisions[which], ...box }));
    });
    if ((from / step) % labelEvery === 0 && x < width - 70) {
      const label = labelEvery * step >= DAY ? when.slice(0, 10)
        : step >= MINUTE ? when.slice(5, 16) : when.slice(11);
      shapes.push(svg("line", { x1: x, x2: x, y1: floor, y2: floor + 6 }));
      shapes.push(svg("text", { x, y: floor + 18 }, label));
    }
    const said = counts.map((count, which) => count && `\n${number(count)} ${decisions[which]}`);
    const onclick = () => zoom(from, from + step - SECOND);
    const box = { x, y: 0, width: slot, height: floor };
    shapes.push(svg("rect", { class: "period", ...box, onclick }, svg("title", {}, when, said)));
  });
  put("#step", `records per ${stepName}; click a bar to look closer`);
  const frame = { viewBox: `0 0 ${width} 150`, role: "img", "aria-label": `Records per ${stepName}` };
  put("#chart", svg("svg", frame, shapes));
}
