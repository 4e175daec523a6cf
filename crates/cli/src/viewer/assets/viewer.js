// Keys, the theme and the choice of a step. It never turns text into markup.
"use strict";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

function choose(step) {
  for (const other of document.querySelectorAll(".step")) {
    other.ariaCurrent = other === step ? "step" : null;
    document.getElementById(other.getAttribute("aria-controls")).hidden = other !== step;
  }
  document.querySelector("aside").scrollTop = 0;
  history.replaceState(null, "", step.href);
}

function move(by) {
  const items = [...document.querySelectorAll("[data-item]")];
  const current = document.querySelector(".step[aria-current]") ?? document.activeElement;
  const item = items[Math.min(Math.max(items.indexOf(current) + by, 0), items.length - 1)];
  item?.focus();
  if (item?.matches(".step")) choose(item);
}

async function copyLink(button) {
  await navigator.clipboard.writeText(location.href);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy link"), 1500);
}

document.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const step = event.target.closest(".step");
  if (step) {
    event.preventDefault();
    choose(step);
    if (matchMedia("(max-width: 900px)").matches) document.querySelector("aside").scrollIntoView();
  } else if (event.target.id === "theme") {
    switchTheme();
  } else if (event.target.id === "copy") {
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

// A large ledger takes seconds to scan.
addEventListener("beforeunload", () => root.classList.add("loading"));
addEventListener("pageshow", () => {
  root.classList.remove("loading");
  document.querySelector(".step[aria-current]")?.scrollIntoView({ block: "nearest" });
});
