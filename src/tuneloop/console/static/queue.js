// The list of samples on the review page: which is open, which are selected, and fetching ahead.

import { read, toast } from "./server.js";

const [desk, list, card, tally, bulk, moreButton, allBox] = ["desk", "rows", "card", "tally", "bulk", "more", "select-all"].map(
  (id) => document.getElementById(id),
);
const CARDS_AHEAD = 3;
const ROWS_AHEAD = 15;
const SETTLED_MS = 500;

const cards = new Map();
const drafts = new Map(); // Corrections that were left open, by sample ID.
export const judged = []; // Rows, in the order of the verdicts.
export let current;
export let shown; // Resolves once the current row's card is on the page.
let total = Number(desk.dataset.total);
let unloaded = total - list.children.length;
let loading, settling;
// The samples that the page counted and has not loaded. Their IDs are missing if they are too many to act on.
const counted = document.getElementById("counted")?.dataset ?? { otherIds: "" };
const otherIds = counted.otherIds === undefined ? null : new Set(counted.otherIds.split(" ").filter(Boolean));

export const rows = () => [...list.children];
const box = (row) => row.querySelector("input");
export const selected = () => rows().filter((row) => box(row).checked);
/** Whether the selection takes in the samples that were counted but are not loaded. */
export const reachesUnloaded = () => allBox.checked && unloaded > 0;
export const selectedCount = () => selected().length + (reachesUnloaded() ? unloaded : 0);
export const count = (number) => `${number.toLocaleString("en")} sample${number === 1 ? "" : "s"}`;

/** Exactly the samples that `selectedCount` counts. */
export function selectedIds() {
  if (reachesUnloaded() && !otherIds) throw new Error(`At most ${counted.most} samples can be changed at once. Narrow the list with a filter.`);
  return [...selected().map((row) => row.dataset.id), ...(reachesUnloaded() ? otherIds : [])];
}

function cardOf(row) {
  if (!cards.has(row)) {
    cards.set(row, read(`/samples/${row.dataset.id}/card`));
    cards.get(row).catch(() => cards.delete(row));
  }
  return cards.get(row);
}

export function open(row) {
  if (!row) return;
  const hadFocus = list.contains(document.activeElement) || card.contains(document.activeElement);
  current?.removeAttribute("aria-current");
  current?.querySelectorAll("a, input").forEach((control) => (control.tabIndex = -1));
  current = row;
  row.ariaCurrent = "true";
  row.querySelectorAll("a, input").forEach((control) => (control.tabIndex = 0));
  // Not scrollIntoView, which on a narrow window would move the whole page.
  const lowest = row.offsetTop + 2 * row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row.offsetTop);
  if (hadFocus) row.querySelector("a").focus({ preventScroll: true });
  card.inert = true; // It is still the last sample's.
  shown = show(row);
  const following = rows().slice(rows().indexOf(row) + 1);
  following.slice(0, CARDS_AHEAD).forEach(cardOf);
  if (following.length < ROWS_AHEAD) loadMore();
}

async function show(row) {
  clearTimeout(settling);
  const asked = cardOf(row);
  const html = await asked.catch((error) => error);
  if (row !== current || (cards.get(row) ?? asked) !== asked) return;
  card.inert = false;
  const draft = card.querySelector("#editor:not([hidden])");
  if (draft) drafts.set(draft.closest("article").dataset.sample, draft);
  if (html instanceof Error) {
    return card.replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent: html.message }));
  }
  card.innerHTML = html;
  if (drafts.get(row.dataset.id)?.hidden === false) card.querySelector("#editor").replaceWith(drafts.get(row.dataset.id));
  // The answer is what is judged, so a long conversation opens at its end.
  const answer = card.querySelector(".answer");
  card.scrollTop = Math.min(answer.offsetTop + answer.offsetHeight + 24 - card.clientHeight, answer.offsetTop - 120);
  const use = card.querySelector("#use");
  settling = setTimeout(async () => (use.innerHTML = await read(`/samples/${row.dataset.id}/use`).catch(() => "")), SETTLED_MS);
}

/** After a change to these samples. A correction that is being typed is left alone. */
export function refetch(changed) {
  changed.forEach((row) => cards.delete(row));
  if (changed.includes(current) && !card.querySelector("#editor:not([hidden])")) shown = show(current);
}

/** Fetches a card again even under a correction that is being typed, which stays. */
export function refresh(row) {
  cards.delete(row);
  if (row === current) shown = show(row);
  return shown;
}

export function setFeedback(row, word) {
  row.dataset.feedback = row.querySelector(".feedback-status").textContent = word;
}

export function remove(gone) {
  const staying = rows().filter((row) => !gone.includes(row));
  const next = staying.find((row) => current.compareDocumentPosition(row) & Node.DOCUMENT_POSITION_FOLLOWING);
  gone.forEach((row) => row.remove());
  total -= gone.length;
  if (gone.includes(current)) open(next ?? staying.at(-1));
}

export function loadMore() {
  if (!unloaded) return;
  const last = list.lastElementChild;
  const query = new URLSearchParams(location.search);
  query.set("after", last.dataset.id);
  query.set("hard", "hard" in last.dataset);
  loading ??= read(`/review/more?${query}`)
    .then((html) => {
      const before = list.children.length;
      list.insertAdjacentHTML("beforeend", html);
      const added = rows().slice(before);
      // One that has come to match since the count is listed, but nobody selected it.
      const expected = added.filter((row) => otherIds?.delete(row.dataset.id) ?? true);
      expected.forEach((row) => (box(row).checked = allBox.checked));
      unloaded = added.length ? Math.max(0, unloaded - expected.length) : 0;
      total = list.children.length + unloaded;
      summarise();
    })
    .catch((error) => toast(error.message, true))
    .finally(() => (loading = null));
  return loading;
}

export function select(row, on = !box(row).checked) {
  box(row).checked = on;
  allBox.checked &&= on;
  summarise();
}

export function selectAll(on) {
  allBox.checked = on;
  rows().forEach((row) => (box(row).checked = on));
  summarise();
}

export function summarise() {
  const chosen = selectedCount();
  const done = new Set(judged).size;
  tally.textContent = chosen ? `${count(chosen)} selected` : count(total) + (done ? `, ${done.toLocaleString("en")} done` : "");
  allBox.indeterminate = chosen > 0 && !allBox.checked;
  bulk.hidden = !chosen;
  moreButton.hidden = !unloaded;
}

let anchor;
list.addEventListener("click", (event) => {
  const row = event.target.closest("li");
  if (event.target.matches("input")) {
    const ends = [row, event.shiftKey && anchor?.isConnected ? anchor : row].map((one) => rows().indexOf(one));
    rows().slice(Math.min(...ends), Math.max(...ends) + 1).forEach((one) => select(one, event.target.checked));
    anchor = row;
  } else if (row && !event.target.closest("label") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    open(row);
  }
});
allBox.addEventListener("change", () => selectAll(allBox.checked));
