// Talking to the server, and telling the person what came of it.

const proof = document.querySelector("meta[name=proof]").content;
const TOAST_MS = 4000;

export function unreachable() {
  return new Error(`No tuneloop answers at ${location.origin}. Start it with \`tuneloop serve\`.`);
}

/** The response, or an error whose message is a sentence to show. */
export async function request(address, options = {}) {
  const response = await fetch(address, { ...options, headers: { "X-CSRF-Token": proof } }).catch(() => {
    throw unreachable();
  });
  if (response.ok) return response;
  // Anything but tuneloop's own error is a proxy's, with no server behind it.
  const { message, code } = (await response.json().catch(() => null))?.error ?? {};
  throw message ? Object.assign(new Error(message), { code }) : unreachable();
}

export async function read(address) {
  return (await request(address)).text();
}

export async function post(address, fields) {
  return (await request(address, { method: "POST", body: new URLSearchParams(fields) })).json();
}

function write(element, sentence) {
  const asCode = (text) => Object.assign(document.createElement("code"), { textContent: text });
  element.replaceChildren(...sentence.split("`").map((piece, index) => (index % 2 ? asCode(piece) : piece)));
}

/** A fault stays until it is clicked, or the next message takes its place. */
export function toast(sentence, isFault = false) {
  const element = document.createElement("p");
  write(element, sentence);
  element.classList.toggle("bad", isFault);
  element.onclick = () => element.remove();
  document.getElementById("toasts").replaceChildren(element);
  if (!isFault) setTimeout(() => element.remove(), Math.max(TOAST_MS, 60 * sentence.length));
  return element;
}

/** The API begins a sentence with the place of the fault, such as dimensions.1.key. A person knows it by its label. */
export function locate(form, message) {
  const [place = ""] = message.match(/^[a-z_]+(\.[^\s:]+)?(?=[\s:])/) ?? [];
  const steps = place.split(".");
  const shown = [...form.querySelectorAll(".field > [name]")].filter((one) => !one.closest("[hidden]"));
  for (const [index, step] of steps.entries()) {
    const row = Number(steps[index - 1]);
    const field = shown.filter((one) => one.name === step)[row || 0];
    if (!field) continue;
    // Within a list of lines it is a line's index, and within a schema a path.
    const inner = steps.slice(index + 1).filter((one, at) => at || one !== step).join(".");
    const within = /^\d+$/.test(inner) ? `, line ${Number(inner) + 1},` : inner && `, at ${inner},`;
    const label = `“${field.previousElementSibling.textContent}”${row >= 0 ? ` ${row + 1}` : ""}${within}`;
    return { field, sentence: (label + message.slice(place.length)).replace(/,:/, ":") };
  }
  return { sentence: message };
}

/** Shows an error in the form's own place for one, or clears that place. */
export function complain(form, error) {
  const place = form?.querySelector("[data-fault]");
  if (!place) return error && toast(error.message, true);
  place.hidden = !error;
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  if (!error) return;
  const { field, sentence } = locate(form, error.message);
  write(place, sentence);
  place.scrollIntoView({ block: "nearest" });
  if (!field) return;
  field.ariaInvalid = "true";
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}

/** Runs a form's work once at a time. What was typed stays where it is if the work fails. */
export async function attempt(form, button, work) {
  if (button?.ariaBusy) return;
  if (button) button.ariaBusy = "true";
  complain(form, null);
  try {
    await work();
  } catch (error) {
    complain(form, error);
  } finally {
    if (button) button.ariaBusy = null;
  }
}

export function go({ say, go: address }) {
  if (say) sessionStorage.said = say;
  if (address) location.assign(address);
  else location.reload();
}

export function confirmed(question, answer, isDanger = true) {
  const dialog = document.getElementById("confirm");
  document.getElementById("confirm-text").textContent = question;
  Object.assign(document.getElementById("confirm-yes"), { textContent: answer, className: isDanger ? "danger" : "primary" });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
