"use strict";

// A key presses whatever has it as its data-key. Escape leaves a text field.
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=radio]), select")) return;
  const key = event.key.toLowerCase();
  const target = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key);
  if (target) {
    event.preventDefault();
    target.click();
  }
});

// Confirming the model needs no typing; overriding it needs a reason of one's own.
const AGREED = "Read the note, and agree with the model";
document.querySelector("form[data-guess]")?.addEventListener("change", (event) => {
  if (event.target.name !== "answer") return;
  const { reason } = event.currentTarget.elements;
  if (["", AGREED].includes(reason.value)) {
    reason.value = event.target.value === event.currentTarget.dataset.guess ? AGREED : "";
  }
  reason.focus();
  reason.select();
});
document.querySelector("mark")?.scrollIntoView({ block: "nearest" });

const live = document.querySelector("[data-live]");
async function refresh() {
  const reply = await fetch(live.dataset.live, { redirect: "manual" }).catch(() => null);
  if (reply?.type === "opaqueredirect") return location.reload();
  if (reply?.ok) live.innerHTML = await reply.text();
  live.classList.toggle("stale", !reply?.ok);
  setTimeout(refresh, 2000);
}
if (live) setTimeout(refresh, 2000);

document.querySelector("[data-print]")?.addEventListener("click", () => print());
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
