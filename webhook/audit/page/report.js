const DECISIONS = ["denied", "warned", "audited", "evicted", "submitted"];
const BREAKDOWNS = { rules: "Rule", person: "Person", queue: "Queue", namespace: "Namespace" };
const PAGE_ROWS = 50, BREAKDOWN_ROWS = 5;

// A row is a number: `get` looks up its fields. Rows are numbered from the oldest.
let data, times, searchable, listed;
const view = { decisions: new Set(), chosen: new Map(), expanded: new Set(), page: 0 };
const get = (field, row) => data.values[data.columns[field][row]];
const badge = (decision) => html("span", { class: `decision ${decision}` }, decision);

async function load() {
  const packed = Uint8Array.from(atob(find("#data").textContent), (char) => char.charCodeAt(0));
  const plain = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  data = await new Response(plain).json();
  times = (data.columns.time ?? []).map((index) => Date.parse(data.values[index]) || 0);
}

function textOf(value) {
  return typeof value === "object" ? Object.values(value ?? {}).map(textOf).join("\n") : `${value}`;
}

// The rows that pass every filter but the decisions, whose tiles show what each would add.
function matchingRows() {
  const bound = (selector) => Date.parse(`${find(selector).value}Z`);
  const from = bound("#from"), to = bound("#to") + SECOND;
  let rows = [...times.keys()].filter((row) => !(times[row] < from) && !(times[row] >= to));
  for (const [field, wanted] of view.chosen) {
    rows = rows.filter((row) => [].concat(get(field, row)).includes(wanted));
  }
  const columns = Object.values(data.columns);
  for (const word of find("#search").value.toLowerCase().split(/\s+/).filter(Boolean)) {
    searchable ??= data.values.map((value) => textOf(value).toLowerCase());
    const hits = searchable.map((text) => text.includes(word));
    rows = rows.filter((row) => columns.some((column) => hits[column[row]]));
  }
  return rows;
}

// Most frequent first.
function tally(field, rows) {
  const byIndex = new Map(), counts = new Map(), column = data.columns[field];
  for (const row of rows) byIndex.set(column[row], (byIndex.get(column[row]) ?? 0) + 1);
  for (const [index, count] of byIndex) {
    for (const name of [].concat(data.values[index]).filter(Boolean)) {
      counts.set(name, (counts.get(name) ?? 0) + count);
    }
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function folded(rows) {
  const lines = [], retries = new Map(), folding = find("#fold").checked;
  const alike = ["retryOf", "decision", "rules", "person", "queue", "gpus", "dryRun"];
  const columns = alike.map((field) => data.columns[field]);
  for (const row of rows.toReversed()) {
    const key = folding && get("retryOf", row) && columns.map((column) => column[row]).join();
    const line = retries.get(key) ?? { row, count: 0 };
    if (!line.count++) lines.push(line);
    line.oldest = row;
    if (key) retries.set(key, line);
  }
  return lines;
}

// A handler that changes the view and draws it again.
const change = (action) => (...details) => {
  action(...details);
  draw();
};

function draw() {
  const matching = matchingRows();
  const rows = matching.filter((row) => view.decisions.has(get("decision", row)));
  const zoom = change((from, to) => {
    find("#from").value = new Date(from).toISOString().slice(0, 19);
    find("#to").value = new Date(to).toISOString().slice(0, 19);
  });
  drawDecisions(new Map(tally("decision", matching)));
  drawChart(rows, (row) => times[row], (row) => get("decision", row), DECISIONS, zoom);
  put("#breakdowns", Object.keys(BREAKDOWNS).map((field) => breakdown(field, tally(field, rows))));
  put("#chips", [...view.chosen].map(([field, name]) => {
    const onclick = change(() => view.chosen.delete(field));
    return html("button", { onclick, title: "Remove" }, `${BREAKDOWNS[field]}: ${name} ×`);
  }));
  listed = { lines: folded(rows), records: rows.length };
  drawPage(0);
}

function drawDecisions(counts) {
  [...find("#decisions").children].forEach((tile, index) => {
    tile.setAttribute("aria-pressed", view.decisions.has(DECISIONS[index]));
    tile.lastChild.textContent = number(counts.get(DECISIONS[index]) ?? 0);
  });
}

function breakdown(field, counts) {
  const most = view.expanded.has(field) ? 10 * BREAKDOWN_ROWS : BREAKDOWN_ROWS;
  const lines = counts.slice(0, most).map(([name, count]) => {
    const bar = html("i", {});
    bar.style.width = `${(100 * count) / counts[0][1]}%`;
    const onclick = change(() => view.chosen.set(field, name));
    return html("button", { onclick, title: visible(name) }, html("span", {}, name), number(count), bar);
  });
  const rest = html("p", {}, `and ${number(counts.length - most)} more`);
  const more = view.expanded.has(field) ? rest
    : html("button", { onclick: change(() => view.expanded.add(field)) }, rest);
  const title = html("h2", {}, `By ${BREAKDOWNS[field].toLowerCase()}`);
  return html("section", { id: `by-${field}` }, title, lines, counts.length > most && more);
}

function drawPage(page) {
  view.page = page;
  const { lines, records } = listed, start = page * PAGE_ROWS;
  const shown = lines.slice(start, start + PAGE_ROWS);
  const which = `; rows ${number(start + 1)}–${number(start + shown.length)} of ${number(lines.length)}`;
  put("#count", plural(records, "record"), shown.length && which);
  find("#newer").disabled = page === 0;
  find("#older").disabled = start + PAGE_ROWS >= lines.length;
  put("#records tbody", shown.map((line) => {
    const of = (field) => get(field, line.row);
    const cell = (...content) => html("td", {}, ...content);
    const figure = (text) => html("td", { class: "number" }, text);
    const onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), showDetail(line));
    return html("tr", { tabindex: 0, onclick: () => showDetail(line), onkeydown },
      cell(clock(of("time"))), cell(badge(of("decision")), of("dryRun") && html("small", {}, "dry run")),
      ["person", "namespace", "workload", "queue"].map((field) => cell(of(field))),
      figure(of("about") !== "policy" && of("gpus")),
      cell(of("rules").join(", ") || of("message")), figure(number(line.count)));
  }));
}

function showDetail({ row, count, oldest }) {
  const of = (field) => get(field, row);
  const facts = [
    ["Record", html("code", {}, of("id"))],
    ["Time", `${clock(of("time"))} UTC`],
    ["Retries", count > 1 && `the last of ${number(count)} since ${clock(get("time", oldest))}`],
    ["Person", of("person")],
    ["Sent by", of("user") !== of("person") && of("user")],
    ["Sender's groups", of("groups")],
    ["Request", [of("operation"), of("object"), of("dryRun") && "(dry run)"].join(" ").trim()],
    ["Namespace", of("namespace")],
    ["Queue", of("queue")],
    ["Priority class", of("priorityClass")],
    ["GPUs a pod", of("about") !== "policy" && of("gpus")],
    ["Policy hash", of("policyHash") && html("code", {}, of("policyHash"))],
  ].filter(([, value]) => value);
  const violations = of("violations").map(({ rule, mode, source, exception, message }) => {
    const notes = [mode, source, exception && `excused by ${exception}`].filter(Boolean).join(" · ");
    return html("blockquote", { class: of("decision") },
      html("b", {}, rule), html("small", {}, notes), html("p", {}, message));
  });
  const usage = of("usage").map(({ queue, resource, used, quota }) =>
    [queue, resource, number(used), quota === null ? "no bound" : number(quota)]);
  put("#detail",
    html("div", { class: "bar" },
      html("h2", {}, badge(of("decision")), ` ${of("workload")}`),
      html("button", { onclick: () => find("#detail").close() }, "Close")),
    violations, of("message") && html("blockquote", {}, html("p", {}, of("message"))),
    html("dl", {}, facts.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    usage.length && [
      html("h3", {}, "Non-preemptible use at that moment"),
      table(["Queue", "Resource", "Used", "Quota"], usage),
    ],
  ).showModal();
}

function drawChain({ intact, records, keyed, unchecked, writers, faultCount, faults, notes }) {
  const read = `${plural(records, "record")} from ${plural(writers.length, "writer")}`;
  const strength = keyed ? "Checked with the key."
    : "The log has no key, so whoever can edit it can also recompute the chain.";
  const [state, title, said] = faultCount
    ? ["broken", "Chain broken.", `${plural(faultCount, "fault")} in ${read}. Do not rely on this log as complete.`]
    : intact ? ["intact", "Chain verified.", `No edit, gap or reordering in ${read}. ${strength}`]
    : ["unchecked", "Chain not verified.", unchecked ? "The log is keyed, and the report was made without --key-file." : "There are no records."];
  find("#chain").className = state;
  find("#chain").open = faultCount > 0;
  put("#chain summary", html("strong", {}, title), said, notes.length && ` ${plural(notes.length, "note")}.`);
  const remarks = [...faults, ...notes];
  put("#chain div",
    remarks.length && html("ul", {}, remarks.map(({ place, problem }) =>
      html("li", {}, html("code", {}, place), ` ${problem}`))),
    html("p", {}, "A chain cannot show that its newest records, or all of one writer's, were removed. ",
      "To rule that out, compare these last hashes with a copy of the log that is kept elsewhere."),
    table(["Writer", "Records", "Last hash"], writers.map(({ writer, first, last, hash }) =>
      [html("code", {}, writer), `${number(first)} to ${number(last)}`, html("code", {}, hash)])));
}

function clearFilters() {
  find("#filters").reset();
  view.chosen.clear();
  // Submissions would drown the rest, so they are shown unasked only when there is nothing else.
  const eventful = [...times.keys()].some((row) => get("decision", row) !== "submitted");
  view.decisions = new Set(eventful ? DECISIONS.slice(0, -1) : DECISIONS);
}

load().then(() => {
  const { made, version, sources, filter, matched } = data, shown = times.length;
  put("#scope",
    matched > shown ? `The newest ${number(shown)} of ${number(matched)} records` : plural(shown, "record"),
    shown && `, ${clock(get("time", 0))} to ${clock(get("time", shown - 1))} UTC`,
    filter && `. Only: ${filter}`);
  const origin = sources.length > 3 ? `${plural(sources.length, "file")}, the first ${sources[0]}` : sources.join(", ");
  put("footer", `Made by gpuwarden ${version} at ${clock(made)} UTC`, origin && ` from ${origin}`, ".");
  put("#decisions", DECISIONS.map((decision) => {
    const onclick = change(() => view.decisions.delete(decision) || view.decisions.add(decision));
    return html("button", { class: decision, title: "Show or hide", onclick }, badge(decision), html("b", {}));
  }));
  drawChain(data.verification);
  let pending;
  const drawSoon = () => { clearTimeout(pending); pending = setTimeout(draw, 120); };
  find("#filters").addEventListener("input", drawSoon);
  find("#filters").addEventListener("submit", (event) => event.preventDefault());
  window.addEventListener("resize", drawSoon);
  find("#fold").addEventListener("change", draw);
  find("#clear").addEventListener("click", change(clearFilters));
  find("#newer").addEventListener("click", () => drawPage(view.page - 1));
  find("#older").addEventListener("click", () => drawPage(view.page + 1));
  find("main").hidden = false;
  change(clearFilters)();
}).catch((error) => put("#scope", `This report cannot be opened: ${error}`));
