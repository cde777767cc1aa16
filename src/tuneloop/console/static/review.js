// Reviewing: verdicts, corrections, tags and bulk actions, by key or by button.

import * as queue from "./queue.js";
import { attempt, confirmed, go, post, read, toast } from "./server.js";

const card = document.getElementById("card");
const editor = () => card.querySelector("#editor");
const KEYS = { g: "good", b: "bad", c: "correct", j: "next", k: "previous", u: "back", t: "tag", x: "select", "/": "search", "?": "help" };
const WRITING = ["good", "bad", "correct", "tag"];
const USUAL_SHOWN = 12;
const QUOTED_LENGTH = 300;
const shownCorrection = () => card.querySelector("[data-correction]");
/** The server refuses feedback over any correction but the one that the card shows. */
const replaces = () => ["replaces", shownCorrection()?.dataset.correction ?? ""];

let saving = Promise.resolve(); // Verdicts go out one after another, so that the last one given is the newest.
let unsaved = 0;
let typedAhead = Promise.resolve();
let chosen = []; // The IDs that the open dialog is about.
let awaitsField = false; // What is typed after c or t is text, even if the field is not there yet.

function send(deed, fields) {
  unsaved += 1;
  const sent = saving.then(() => post(`/review/${deed}`, fields)).finally(() => (unsaved -= 1));
  saving = sent.catch(() => {});
  return sent;
}

function mayDropCorrection(word) {
  const text = [...shownCorrection().children].slice(1).map((part) => part.innerText).join(" ").trim();
  const quoted = text.length > QUOTED_LENGTH ? `${text.slice(0, QUOTED_LENGTH)}…` : text;
  return confirmed(`This sample was corrected to “${quoted}”. Drop that correction, and mark the original answer ${word}?`, "Drop the correction");
}

/** If someone corrected the sample after its card was fetched, shows that correction. Returns what to tell the person. */
async function explain(error, row) {
  if (error.code !== "ALREADY_CORRECTED") return error;
  queue.setFeedback(row, "corrected");
  await queue.refresh(row);
  return new Error("Someone corrected this sample while you had it open, so yours was not saved. Read their right answer, then try again if you disagree.");
}

/** Moves on without waiting for the server, and comes back if it says no. */
async function judge(word) {
  const row = queue.current;
  if (!editor()) return;
  const seen = replaces();
  if (shownCorrection() && !(await mayDropCorrection(word))) return;
  editor().hidden = true;
  const before = row.dataset.feedback;
  queue.setFeedback(row, word);
  queue.judged.push(row);
  send(word, [["id", row.dataset.id], seen]).then(
    () => queue.refetch([row]),
    async (error) => {
      queue.setFeedback(row, before);
      queue.judged.splice(queue.judged.lastIndexOf(row), 1);
      queue.summarise();
      queue.open(row);
      toast((await explain(error, row)).message, true);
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

const asFields = (ids) => ids.map((id) => ["id", id]);

async function changeMany(deed, ids, fields = []) {
  const reply = await send(deed, [...asFields(ids), ...fields]);
  const changed = queue.rows().filter((row) => reply.changed.includes(row.dataset.id));
  const emptied = deed === "delete" && changed.length === queue.rows().length;
  if (emptied || changed.length < reply.changed.length) return go({ say: reply.say, go: `/review${location.search}` });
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
    const { id } = queue.current.dataset;
    if (await mayDelete("this sample")) await attempt(null, button, () => changeMany("delete", [id]));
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
  if (WRITING.includes(name) && document.body.matches(".read-only")) return toast("This session is read-only. To review, sign in with a key that has loop:write.", true);
  // Holding a key down must not judge samples that nobody read.
  if (!event.repeat || name === "next" || name === "previous") perform(name);
});

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-do], [data-bulk]");
  if (button?.dataset.do) return perform(button.dataset.do, button);
  const deed = button?.dataset.bulk;
  if (!deed) return;
  await attempt(null, button, async () => {
    const ids = queue.selectedIds();
    const [dialog, many] = [document.getElementById(`${deed}-dialog`), queue.count(ids.length)];
    if (dialog) {
      chosen = ids;
      return dialog.showModal();
    }
    const agreed = deed === "delete" ? mayDelete(many) : !queue.reachesUnloaded() || confirmed(`Mark all ${many} ${deed}?`, button.textContent, false);
    if (await agreed) await changeMany(deed, ids);
  });
});

document.addEventListener("submit", ({ target: form, submitter }) => {
  const [row, fields] = [queue.current, [...new FormData(form)]];
  const work = {
    editor: async () => {
      await change("corrected", row, [...fields, replaces()], form).catch(async (error) => Promise.reject(await explain(error, row)));
      queue.setFeedback(row, "corrected");
      queue.judged.push(row);
      if (row === queue.current) await moveOn();
    },
    tagger: () => change("tag", row, fields),
    "tag-dialog": () => changeMany(submitter?.value ?? "tag", chosen, fields),
    "benchmark-dialog": async () => go(await post("/benchmarks", [...asFields(chosen), ...fields])),
  }[form.getAttribute("id") ?? form.parentElement.id];
  if (work) attempt(form, submitter ?? form.querySelector(".primary"), work);
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
queue.open(queue.rows()[0]);
queue.summarise();
