// Dropping files: each change of mind sends them again for a preview, and Import sends them a last time.

import { attempt, complain, request, unreachable } from "./server.js";

const [form, choices, reading, start, importing, name] = ["import", "choices", "reading", "start", "importing", "file-name"].map(
  (id) => document.getElementById(id),
);
const zone = form.querySelector(".drop");
const picker = zone.querySelector("input");
let dropped, newest, previewed;

const naming = () => new URLSearchParams([...new FormData(form)].filter(([field]) => field !== "good")).toString();

function send(ending) {
  const query = new URLSearchParams([...new FormData(form), ...dropped.fields]);
  return request(`${form.getAttribute("action")}${ending}?${query}`, { method: "POST", body: dropped.bytes });
}

async function choose(chosen) {
  if (!chosen.length || start.ariaBusy) return;
  await attempt(form, null, async () => {
    if (chosen.reduce((sum, file) => sum + file.size, 0) > form.dataset.limit) throw new Error(form.dataset.tooLarge);
    // Read at once, so that what is imported is what was shown even if the file is saved again meanwhile.
    const contents = await Promise.all(chosen.map((file) => file.arrayBuffer()));
    const sizes = contents.slice(0, -1).map((content) => ["size", content.byteLength]);
    dropped = { fields: [...chosen.map((file) => ["name", file.name]), ...sizes], bytes: new Blob(contents) };
    name.textContent = chosen.map((file) => file.name).join(", ");
    zone.classList.add("filled");
    choices.hidden = false;
    await preview();
  });
  picker.value = "";
}

async function preview() {
  const asked = (newest = send("/preview").then((response) => response.text()));
  previewed = naming();
  start.disabled = true;
  reading.ariaBusy = "true";
  const html = await asked.catch((error) => complain(form, error));
  if (asked !== newest) return;
  reading.innerHTML = html ?? "";
  reading.ariaBusy = null;
  start.disabled = !reading.querySelector("[data-readable]");
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

async function run() {
  const [bar, count] = importing.children;
  bar.removeAttribute("value");
  count.textContent = "Reading the file";
  importing.hidden = false;
  try {
    for await (const line of lines(await send(""))) {
      if (line.html) {
        reading.innerHTML = line.html;
        choices.hidden = true;
        name.textContent = "Drop another file here, or choose one";
        return reading.querySelector("h2").focus();
      }
      bar.value = line.progress;
      count.textContent = `${line.rows.toLocaleString("en")} rows so far`;
    }
    throw new Error(`${unreachable().message} Then import the file again: that makes no copies.`);
  } finally {
    importing.hidden = true;
  }
}

picker.addEventListener("change", () => choose([...picker.files]));
choices.addEventListener("change", () => naming() !== previewed && preview());
// Enter in a field shows the new reading. Only the button imports.
choices.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target === start) return;
  event.preventDefault();
  event.stopPropagation();
  if (naming() !== previewed) preview();
});
form.addEventListener("submit", () => attempt(form, start, run));
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("over", kind === "dragover");
    if (kind === "drop") choose([...event.dataTransfer.files]);
  });
}
addEventListener("beforeunload", (event) => start.ariaBusy && event.preventDefault());
