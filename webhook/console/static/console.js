// Keeps a live page up to date in place, and says so when it cannot.

const NO_CONSOLE = "The console does not answer. Start `gpuwarden console` again.";
const TIMEOUT_MILLISECONDS = 30000;

let updatedAt = new Date();
const timeOfDay = (date) => `${date.toISOString().slice(11, 19)} UTC`;

// Changes only what differs, so that focus, selection, scrolling and open details all stay.
function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.matches("form") || node.isEqualNode(fresh)) return;
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (node.matches("time-chart")) return; // It draws its own children.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  updateChildren(node, fresh);
}

// A child with an id is paired by it, and any other with the next of its kind.
function updateChildren(node, fresh) {
  const keyOf = (child) => `${child.nodeName}#${child.id ?? ""}`;
  const unpaired = Map.groupBy([...node.childNodes].reverse(), keyOf);
  const wanted = [...fresh.childNodes].map((child) => {
    const old = unpaired.get(keyOf(child))?.pop();
    if (old) update(old, child);
    return old ?? child;
  });
  for (const rest of unpaired.values()) rest.forEach((child) => child.remove());
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

async function refreshPage() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const problem = fresh.querySelector("#problem");
  // Keep showing the last data, marked as stale, in place of an error page.
  if (problem && !find("#problem")) return [...problem.children].map((each) => each.textContent.replace(/\.?$/, ".")).join(" ");
  const focused = document.activeElement;
  update(find("main"), fresh.querySelector("main"));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = fresh.title;
}

function showFreshness(failure) {
  if (!failure) updatedAt = new Date();
  put("#updated", `Updated ${timeOfDay(updatedAt)}`);
  document.body.classList.toggle("stale", Boolean(failure));
  find("#stale").hidden = !failure;
  const text = failure && `These figures are stale: they are from ${timeOfDay(updatedAt)}. ${failure}`;
  if (find("#stale").textContent !== text) put("#stale", text);
}

async function keepFresh(refresh) {
  let seconds;
  while ((seconds = Number(find("main").dataset.refresh))) {
    await new Promise((done) => setTimeout(done, seconds * 1000));
    if (document.hidden) await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
    showFreshness(await refresh().catch(() => NO_CONSOLE));
  }
}

// A link to a check carries the form's fields after its #.
function followCheckLink() {
  const fields = new URLSearchParams(location.hash.slice(1)), form = find("#check");
  if (!form || !fields.has("manifest")) return;
  for (const name of ["manifest", "namespace"]) form.elements[name].value = fields.get(name) ?? "";
  history.replaceState(null, "", location.pathname);
  form.submit();
}

// The address's # holds a view's state, so this link must not change it.
find(".skip").addEventListener("click", (event) => { event.preventDefault(); find("main").focus(); });
window.addEventListener("hashchange", followCheckLink);
followCheckLink();
if (Number(find("main").dataset.refresh)) showFreshness();
if (find("#audit")) recordsOpened.then(() => keepFresh(openRecords));
else keepFresh(refreshPage);
