// Keeps a page's [data-live] region up to date. The attribute is the seconds between two readings.

import { read, toast } from "./server.js";

const region = () => document.querySelector("[data-live]");
const describe = (element) => `${element.tagName} ${element.getAttribute("href") ?? element.ariaLabel ?? element.textContent}`;
let source = region()?.outerHTML;
let fault;

export async function refresh() {
  if (!region()) return;
  const page = new DOMParser().parseFromString(await read(location.href), "text/html");
  // A page that has stopped changing no longer has the attribute.
  const fresh = page.querySelector("[data-live]") ?? page.getElementById("main").firstElementChild;
  if (!region() || fresh.outerHTML === source || isInUse()) return;
  source = fresh.outerHTML;
  const focused = region().contains(document.activeElement) && describe(document.activeElement);
  region().replaceWith(fresh);
  [...fresh.querySelectorAll("a, button, [tabindex]")].find((one) => describe(one) === focused)?.focus({ preventScroll: true });
}

function isInUse() {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && region().contains(selection.anchorNode);
  return selecting || region().querySelector(":active, [aria-busy]") || document.querySelector("dialog[open]");
}

export async function keepLive() {
  while (region()) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * region().dataset.live));
    if (document.hidden) continue;
    try {
      await refresh();
      fault?.remove();
      fault = null;
    } catch (error) {
      fault ??= toast(error.message, true);
    }
  }
}
