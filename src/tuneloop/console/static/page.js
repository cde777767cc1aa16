// What every page does: forms without a reload, copying, the theme, and fields that depend on another.

import { keepLive, refresh } from "./live.js";
import { attempt, confirmed, go, locate, post, toast } from "./server.js";

const PREVIEW_AFTER_MS = 300;
let stepping = false;

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if ("own" in form.dataset) return event.preventDefault();
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (question && !(await confirmed(question, button.textContent, button.matches(".danger")))) return;
  await attempt(form, button ?? form.querySelector("button"), async () => {
    const [address, fields] = [button?.getAttribute("formaction") ?? form.getAttribute("action"), new FormData(form)];
    let reply = await post(address, fields);
    // Only the server knows what some changes would erase. It then does nothing, and asks.
    if (reply.ask) {
      if (!(await confirmed(reply.ask, "Erase them"))) return;
      reply = await post(address, [...fields, ["confirmed", "yes"]]);
    }
    if (!form.dataset.into) return go(reply);
    const place = document.getElementById(form.dataset.into);
    place.innerHTML = reply.html;
    place.scrollIntoView({ block: "nearest" });
    await refresh();
  });
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  // Arrow keys change a closed list at each press, so from the keyboard it takes Enter to apply a filter.
  if (event.target.matches("[data-on-change] > select")) {
    stepping = event.key !== "Enter";
    setTimeout(() => (stepping = false));
    if (!stepping) event.target.form.requestSubmit();
  }
  if (event.key === "Escape") document.getElementById("toasts").replaceChildren();
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-theme-switch]")) switchTheme();
  if (target.closest("[data-copy]")) copy(target.closest(".code").querySelector("code"));
  if (target.closest("[data-close]")) target.closest("dialog").close();
  if (target.closest("[data-add-row]")) addRow(target.closest("fieldset").querySelector("template"));
  if (target.closest("[data-remove-row]")) {
    target.closest("fieldset").querySelector("[data-add-row]").focus();
    target.closest("[data-row]").remove();
  }
});

document.addEventListener("change", ({ target }) => {
  showDependents();
  if (target.matches("[data-on-change] > select") && !stepping) target.form.requestSubmit();
});

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.theme = isDark ? "light" : "dark";
}

function addRow(template) {
  template.before(template.content.cloneNode(true));
  template.previousElementSibling.querySelector("input").focus();
}

async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast("Copied.");
  } catch {
    // Browsers offer the clipboard only on https and on this machine's own addresses.
    getSelection().selectAllChildren(code);
    toast("It is selected. Press Ctrl C to copy it.");
  }
}

/** data-when="every day week" shows an element while the field `every` is day or week. */
function showDependents() {
  for (const element of document.querySelectorAll("[data-when]")) {
    const [name, ...values] = element.dataset.when.split(" ");
    element.hidden = !values.includes(new FormData(element.closest("form")).get(name));
  }
}

function previewWhileTyping(form) {
  const output = form.querySelector("output");
  let timer, newest;
  async function preview() {
    const asked = (newest = post(form.dataset.preview, new FormData(form)));
    const reply = await asked.catch((error) => error);
    if (asked !== newest) return;
    if (reply.html) output.innerHTML = reply.html;
    else output.textContent = locate(form, reply.message).sentence;
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(preview, PREVIEW_AFTER_MS);
  });
  preview();
}

function openLinkedDetails() {
  const linked = document.querySelector("details:target");
  if (linked) linked.open = true;
}

if (sessionStorage.said) toast(sessionStorage.said);
delete sessionStorage.said;
addEventListener("hashchange", openLinkedDetails);
openLinkedDetails();
showDependents();
document.querySelectorAll("[data-preview]").forEach(previewWhileTyping);
keepLive();
