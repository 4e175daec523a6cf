// Keys, the theme, the choice of a step, and updates. All markup comes from the server, which escapes every value.
"use strict";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

const narrow = matchMedia("(max-width: 900px)");
const chosenStep = () => document.querySelector(".step[aria-current]");

// On a narrow screen the account stands right below its step.
function placeAccount() {
  const parent = narrow.matches ? chosenStep()?.parentElement : document.querySelector(".split");
  const account = document.querySelector("aside");
  if (account && account.parentElement !== parent) parent.append(account);
}

function choose(step) {
  const top = step.getBoundingClientRect().top;
  for (const other of document.querySelectorAll(".step")) {
    other.ariaCurrent = other === step ? "step" : null;
    document.getElementById(other.getAttribute("aria-controls")).hidden = other !== step;
  }
  placeAccount();
  scrollBy(0, step.getBoundingClientRect().top - top);
  document.querySelector("aside").scrollTop = 0;
  history.replaceState(null, "", step.href);
}

function move(by) {
  const items = [...document.querySelectorAll("[data-item]")];
  const current = chosenStep() ?? document.activeElement;
  const item = items[Math.min(Math.max(items.indexOf(current) + by, 0), items.length - 1)];
  item?.focus();
  if (item?.matches(".step")) choose(item);
}

async function copyLink(button) {
  const link = new URL(chosenStep().dataset.lasting, location.href).href;
  try {
    await navigator.clipboard.writeText(link);
  } catch {
    // A page has no clipboard unless it came by HTTPS or from this machine.
    prompt("Copy this link", link);
    return;
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy link"), 1500);
}

// Shows a newer timeline, and keeps the reader's place in it.
function showNewer(html) {
  const disclosures = () => [...document.querySelectorAll(".account:not([hidden]) details")];
  const wasOpen = disclosures().map((details) => details.open);
  const hadFocus = document.activeElement === chosenStep();
  const accountScroll = document.querySelector("aside").scrollTop;
  const top = chosenStep().getBoundingClientRect().top;
  const wasInSight = top > 0 && top < innerHeight;
  const newer = new DOMParser().parseFromString(html, "text/html");
  document.getElementById("content").replaceWith(newer.getElementById("content"));
  placeAccount();
  disclosures().forEach((details, index) => (details.open = wasOpen[index]));
  document.querySelector("aside").scrollTop = accountScroll;
  if (wasInSight && scrollY > 0) scrollBy(0, chosenStep().getBoundingClientRect().top - top);
  if (hadFocus) chosenStep().focus({ preventScroll: true });
}

async function update(version) {
  const address = location.href;
  const response = await fetch(address, { headers: version ? { "If-None-Match": version } : {} });
  if (response.status === 304) return version;
  if (!response.ok) throw new Error(`status ${response.status}`);
  const html = await response.text();
  if (!new URL(response.url).pathname.endsWith("/timeline")) throw new Error("no timeline");
  // Meanwhile the reader may have chosen another step, or selected some text.
  if (address !== location.href || !getSelection().isCollapsed) return null;
  showNewer(html);
  return response.headers.get("ETag");
}

async function keepUpdated() {
  const seconds = () => document.querySelector("[data-update-seconds]")?.dataset.updateSeconds;
  let version = null;
  let took = 0;
  while (seconds()) {
    // A slow ledger is asked less often.
    await new Promise((resolve) => setTimeout(resolve, Math.max(seconds() * 1000, 3 * took)));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      version = await update(version);
      root.classList.remove("stale");
    } catch {
      root.classList.add("stale");
    }
    took = performance.now() - began;
  }
}

document.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const step = event.target.closest(".step");
  if (step) {
    event.preventDefault();
    choose(step);
  } else if (event.target.id === "theme") {
    switchTheme();
  } else if (event.target.matches(".copy")) {
    copyLink(event.target);
  } else if (!event.target.closest("a") && getSelection().isCollapsed) {
    event.target.closest(".row")?.querySelector("a")?.click();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const by = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 }[event.key];
  const shortcut = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === event.key);
  if (by && document.querySelector("[data-item]")) move(by);
  else if (event.key === "/") document.getElementById("jump").focus();
  else if (shortcut) shortcut.click();
  else return;
  event.preventDefault();
});

narrow.addEventListener("change", placeAccount);

document.addEventListener("DOMContentLoaded", () => {
  const step = chosenStep();
  if (!step) return;
  // The address then names the step for good, whatever led here.
  history.replaceState(null, "", step.href);
  placeAccount();
  step.scrollIntoView({ block: narrow.matches && step.getBoundingClientRect().top > innerHeight / 2 ? "start" : "nearest" });
  keepUpdated();
});

// A large ledger takes seconds to scan.
addEventListener("beforeunload", () => root.classList.add("loading"));
addEventListener("pageshow", (event) => {
  root.classList.remove("loading");
  // After Back, a kept page shows what was last typed, which is not what it was filtered by.
  if (event.persisted) document.querySelector(".filters")?.reset();
});
