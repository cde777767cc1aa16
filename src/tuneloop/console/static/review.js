// Reviewing: verdicts, corrections, tags and bulk actions, by key or by button.

import * as queue from "./queue.js";
import { attempt, confirmed, go, post, read, toast } from "./server.js";

const card = document.getElementById("card");
const editor = () => card.querySelector("#editor");
const KEYS = { g: "good", b: "bad", c: "correct", j: "next", k: "previous", u: "back", t: "tag", x: "select", "/": "search", "?": "help" };
const USUAL_SHOWN = 12;

let saving = Promise.resolve(); // Verdicts go out one after another, so that the last one given is the newest.
let unsaved = 0;
let typedAhead = Promise.resolve();
let awaitsField = false; // What is typed after c or t is text, even if the field is not there yet.

function send(deed, fields) {
  unsaved += 1;
  const sent = saving.then(() => post(`/review/${deed}`, fields)).finally(() => (unsaved -= 1));
  saving = sent.catch(() => {});
  return sent;
}

/** Moves on without waiting for the server, and comes back if it says no. */
async function judge(word) {
  const row = queue.current;
  if (!editor()) return;
  editor().hidden = true;
  const before = row.dataset.feedback;
  queue.setFeedback(row, word);
  queue.judged.push(row);
  send(word, { id: row.dataset.id }).then(
    () => queue.refetch([row]),
    (error) => {
      queue.setFeedback(row, before);
      queue.judged.splice(queue.judged.lastIndexOf(row), 1);
      queue.summarise();
      queue.open(row);
      toast(error.message, true);
    },
  );
  await moveOn();
}

async function moveOn() {
  queue.summarise();
  if (!queue.current.nextElementSibling) await queue.loadMore();
  if (queue.current.nextElementSibling) queue.open(queue.current.nextElementSibling);
  else if (queue.rows().length > 1) toast("That was the last one in this list.");
}

async function correct() {
  const form = editor();
  if (!form) return;
  form.hidden = false;
  const text = form.elements.text;
  const first = (!text.value && form.querySelector("#calls textarea")) || text;
  first.focus();
  // A short answer is replaced, and a long one is edited.
  if (first === text && text.value.length <= 60) text.select();
  form.scrollIntoView({ block: "nearest" });
  read(`/samples/${queue.current.dataset.id}/usual-answers`).then((answers) => offer(form, JSON.parse(answers)), () => {});
}

/** The labels that match what is typed. Tab reaches them, and choosing one saves it. */
function offer(form, answers) {
  const [text, place] = [form.elements.text, form.querySelector("#usual")];
  text.oninput = () => {
    const typed = text.value === text.defaultValue ? "" : text.value.trim().toLowerCase();
    const matching = answers.filter((answer) => answer.toLowerCase().includes(typed)).slice(0, USUAL_SHOWN);
    const onclick = ({ target }) => {
      text.value = target.textContent;
      form.requestSubmit();
    };
    const asButton = (textContent) => Object.assign(document.createElement("button"), { type: "button", className: "small", textContent, onclick });
    place.replaceChildren(...matching.map(asButton));
    place.hidden = !matching.length;
  };
  text.oninput();
}

const focusRow = () => queue.current.querySelector("a").focus({ preventScroll: true });

function leave() {
  if (editor()) editor().hidden = true;
  focusRow();
}

async function change(deed, row, fields, form) {
  await send(deed, [["id", row.dataset.id], ...fields]);
  if (deed === "corrected") form.hidden = true;
  if (row === queue.current) focusRow();
  queue.refetch([row]);
}

function selection() {
  return queue.reachesUnloaded() ? [["matching", location.search.slice(1)]] : queue.selected().map((row) => ["id", row.dataset.id]);
}

async function changeMany(deed, fields = [], chosen = selection()) {
  const reply = await send(deed, [...chosen, ...fields]);
  const changed = queue.rows().filter((row) => reply.changed.includes(row.dataset.id));
  const emptied = deed === "delete" && changed.length === queue.rows().length;
  if (emptied || chosen[0][0] === "matching") return go({ say: reply.say, go: `/review${location.search}` });
  if (deed === "delete") queue.remove(changed);
  else queue.refetch(changed);
  if (deed === "good" || deed === "bad") {
    changed.forEach((row) => queue.setFeedback(row, deed));
    queue.judged.push(...changed);
  }
  document.querySelector("dialog[open]")?.close();
  queue.selectAll(false);
  focusRow();
  toast(reply.say);
}

const mayDelete = (what) => confirmed(`Delete ${what} for good? A live version that learned one is rebuilt without it.`, "Delete");

const ACTIONS = {
  good: () => judge("good"),
  bad: () => judge("bad"),
  correct,
  leave,
  next: moveOn,
  previous: () => queue.open(queue.current.previousElementSibling),
  back: () => queue.open(queue.judged.findLast((row) => row.isConnected)),
  more: queue.loadMore,
  select: () => queue.select(queue.current),
  tag: () => card.querySelector("#tagger input")?.focus(),
  untag: (button) => attempt(null, button, () => change("untag", queue.current, [["tag", button.value]])),
  grade: (button) =>
    attempt(null, button, async () => {
      const row = queue.current;
      toast((await post(`/samples/${row.dataset.id}/grade`, [])).say);
      if (row === queue.current) focusRow();
      queue.refetch([row]);
    }),
  search: () => document.getElementById("search")?.select(),
  help: () => document.getElementById("help").showModal(),
  addCall: () => {
    const calls = card.querySelector("#calls");
    calls.append(editor().querySelector("template").content.cloneNode(true));
    calls.lastElementChild.querySelector("input").focus();
  },
  dropCall: (button) => {
    button.closest(".call-editor").remove();
    editor().elements.text.focus();
  },
  remove: async (button) => {
    if (await mayDelete("this sample")) await attempt(null, button, () => changeMany("delete", [], [["id", queue.current.dataset.id]]));
  },
};

/** A key that is pressed ahead of the page waits for its sample to be shown. */
function perform(name, button) {
  awaitsField = name === "correct" || name === "tag";
  typedAhead = typedAhead
    .then(() => queue.shown)
    .then(() => ACTIONS[name](button))
    .catch((error) => toast(error.message, true))
    .finally(() => (awaitsField &&= name !== "correct" && name !== "tag"));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open], :popover-open")) return;
  if (event.key === "Escape") return leave();
  const name = KEYS[event.key.toLowerCase()];
  if (!name || awaitsField || event.target.matches("textarea, select, input:not([type=checkbox])") || editor()?.contains(event.target)) return;
  event.preventDefault();
  // Holding a key down must not judge samples that nobody read.
  if (!event.repeat || name === "next" || name === "previous") perform(name);
});

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-do], [data-bulk]");
  if (button?.dataset.do) return perform(button.dataset.do, button);
  const deed = button?.dataset.bulk;
  if (!deed) return;
  const dialog = document.getElementById(`${deed}-dialog`);
  if (dialog) return dialog.showModal();
  const many = queue.count(queue.selectedCount());
  if (deed === "delete" ? await mayDelete(many) : !queue.reachesUnloaded() || (await confirmed(`Mark all ${many} ${deed}?`, button.textContent, false))) {
    await attempt(null, button, () => changeMany(deed));
  }
});

document.addEventListener("submit", ({ target: form, submitter }) => {
  const [row, fields] = [queue.current, [...new FormData(form)]];
  const work = {
    editor: async () => {
      await change("corrected", row, fields, form);
      queue.setFeedback(row, "corrected");
      queue.judged.push(row);
      if (row === queue.current) await moveOn();
    },
    tagger: () => change("tag", row, fields),
    "tag-dialog": () => changeMany(submitter?.value ?? "tag", fields),
    "benchmark-dialog": async () => go(await post("/benchmarks", [...selection(), ...fields])),
  }[form.getAttribute("id") ?? form.parentElement.id];
  if (work) attempt(form, submitter ?? form.querySelector(".primary"), work);
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
queue.open(queue.rows()[0]);
queue.summarise();
