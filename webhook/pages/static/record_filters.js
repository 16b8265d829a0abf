// The records, and which of them the page's address asks for.

const DECISIONS = ["denied", "warned", "audited", "evicted", "submitted"];
const BREAKDOWNS = { rules: "Rule", person: "Person", queue: "Queue", namespace: "Namespace" };
const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;

// A row is a number, counted from the oldest record. `get` looks up its fields.
let data, times, searchable;
const get = (field, row) => data.values[data.columns[field][row]];

async function loadRecords() {
  const { dataset: { url }, textContent } = find("#data");
  const response = url ? await fetch(url) : new Response(Uint8Array.from(atob(textContent), (char) => char.charCodeAt(0)));
  const loaded = await (url ? response : new Response(response.body.pipeThrough(new DecompressionStream("gzip")))).json();
  if (loaded.error) throw new Error(loaded.error);
  data = loaded;
  times = (data.columns.time ?? []).map((index) => Date.parse(data.values[index]) || 0);
  searchable = null;
}

// The address holds the whole view, so that a link shows its reader what its sender saw.
const currentView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressOf(changes) {
  const set = Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(set)}`;
}

// As for the command, a date with no time is the whole day, and `to` is otherwise exclusive.
function period({ from = "", to = "" }) {
  const parse = (text) => Date.parse(text.includes("T") ? `${text}Z` : text);
  return [parse(from), parse(to) + (to.includes("T") ? 0 : DAY)];
}

// A record's id in the search, alone or within a pasted denial, or its start.
const searchedId = ({ search = "" }) => search.toUpperCase().match(/\b0[0-7][0-9A-HJKMNP-TV-Z]{8,24}\b/)?.[0];

const rowsWithId = (start) => [...times.keys()].filter((row) => get("id", row).startsWith(start));

function textOf(value) {
  return typeof value === "object" ? Object.values(value ?? {}).map(textOf).join("\n") : `${value}`;
}

// The rows that pass every filter but the decision, since its tiles count them all.
function matchingRows(view) {
  const [from, to] = period(view);
  let rows = [...times.keys()].filter((row) => !(times[row] < from) && !(times[row] >= to));
  for (const field of Object.keys(BREAKDOWNS).filter((field) => view[field])) {
    rows = rows.filter((row) => [].concat(get(field, row)).includes(view[field]));
  }
  const columns = Object.values(data.columns);
  const search = (view.search ?? "").toLowerCase().replace(/\[record ([^\]]*)\]?/, "$1");
  for (const word of search.split(/\s+/).filter(Boolean)) {
    searchable ??= data.values.map((value) => textOf(value).toLowerCase());
    const hits = searchable.map((text) => text.includes(word));
    rows = rows.filter((row) => columns.some((column) => hits[column[row]]));
  }
  return rows;
}

function selection(view) {
  const id = searchedId(view), withId = id ? rowsWithId(id) : [];
  if (withId.length) return { matching: withId, rows: withId, byId: true };
  const matching = matchingRows(view);
  const decision = (row) => get("decision", row);
  if (view.decision) return { matching, rows: matching.filter((row) => decision(row) === view.decision) };
  // Submissions far outnumber the rest, so they are hidden unless they are all there is.
  const rest = matching.filter((row) => decision(row) !== "submitted" || get("fault", row));
  return { matching, rows: rest.length ? rest : matching };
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

// Newest first. With `folding`, a controller's retries of one request make one line.
function linesOf(rows, folding) {
  const lines = [], retries = new Map();
  const alike = ["retryOf", "decision", "rules", "person", "queue", "gpus", "dryRun", "fault"];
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
