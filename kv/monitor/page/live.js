"use strict";
// The server draws the page. This fetches it again, and adds the rates.

const live = document.getElementById("live");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function rate(perSecond, unit) {
  if (!(perSecond > 0)) return "";
  if (unit === "seconds") return brief.format(perSecond) + " s/s";
  if (unit !== "bytes") return brief.format(perSecond) + "/s";
  const power = Math.max(0, Math.min(3, Math.floor(Math.log2(perSecond) / 10)));
  return brief.format(perSecond / 1024 ** power) + [" B/s", " KiB/s", " MiB/s", " GiB/s"][power];
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main[data-time]");
  if (!next) throw new Error("the answer is not this page");
  const shown = document.querySelector("main");
  const seconds = (next.dataset.time - shown.dataset.time) / 1000;
  for (const cell of next.querySelectorAll(".rate[id]")) {
    const before = document.getElementById(cell.id)?.dataset.value;
    cell.textContent = rate((cell.dataset.value - before) / seconds, cell.dataset.unit);
  }
  const places = [...shown.querySelectorAll(".scroll")].map((box) => [box.parentNode.id, box.scrollTop, box.scrollLeft]);
  shown.replaceWith(next);
  for (const [id, top, left] of places) next.querySelector(`#${id} .scroll`)?.scrollTo(left, top);
}

async function tick() {
  const began = performance.now();
  // A selection is somebody copying a key.
  if (live.checked && !document.hidden && getSelection().isCollapsed) {
    document.getElementById("unreachable").hidden = await refresh().then(() => true, () => false);
  }
  // Listing very many locks pauses the store, so a slow answer earns a longer rest.
  setTimeout(tick, Math.min(30000, Math.max(2000, 30 * (performance.now() - began))));
}

document.getElementById("switch").hidden = false;
setTimeout(tick, 2000);
