// Choosing a layer, and playing or scrubbing through its steps.

import { asked, go, remember } from "./address.js";
import { $, element, setOptions } from "./common.js";
import { clock, day, figure, isRecent } from "./format.js";
import { notify } from "./notices.js";

const FRAME_MS = 350;
const HOLD_MS = 1200; // on the newest scan and on the last lead
const RETRY_MS = 1500;
const NEWEST = "newest"; // as a time: paused on the newest scan, and following it

let map, layers, layer, timer, followed;
let wantsMotion = !matchMedia("(prefers-reduced-motion: reduce)").matches;

const isPlaying = () => wantsMotion && !asked("time");
const newestScan = () => layer.steps.findLastIndex((step) => !step.ahead);
const position = () => Number($("scrub").value);

function drawLegend({ tab, title, colours }) {
  const list = element("ol");
  for (const { at_least, fault, colour } of colours) {
    const item = list.appendChild(element("li", fault ?? figure(at_least * (tab === "probability" ? 100 : 1)), fault && "named"));
    item.style.setProperty("--colour", colour);
  }
  if (tab !== "doubts") list.append(element("li", "No data", "unobserved"));
  $("legend").replaceChildren(element("strong", title), list);
}

function drawCaption(step) {
  $("time").textContent = step ? clock(step.time) : "";
  $("day").textContent = step && !isRecent(step.time) ? day(step.time) : "";
  $("kind").textContent = step?.caption ?? "No usable scan";
  $("scrub").ariaValueText = `${$("time").textContent}, ${$("kind").textContent}`;
  $("player").classList.toggle("forecast", Boolean(step?.ahead));
}

function showFailure(failed) {
  notify("tiles", failed && "The rain could not be loaded, so the map is incomplete. Trying again.");
  $("canvas").classList.toggle("incomplete", failed);
}

function retry() {
  showFailure(true);
  clearTimeout(timer);
  timer = setTimeout(() => show(position()), RETRY_MS);
}

function show(index) {
  clearTimeout(timer);
  const [step, next] = layer.steps.slice(index);
  $("scrub").value = index;
  // The words wait for the picture, so that they are never ahead of it.
  const onShown = () => {
    showFailure(false);
    drawCaption(step);
    drawLegend(layer);
    if (!isPlaying() || layer.steps.length < 2) return;
    const hold = !next || (next.ahead && !step.ahead);
    timer = setTimeout(() => show(next ? index + 1 : 0), hold ? HOLD_MS : FRAME_MS);
  };
  map.rain.show(step, onShown, retry);
}

function drawControls() {
  for (const tab of $("tabs").elements) {
    tab.checked = tab.value === layer.tab;
    tab.disabled = !layers.some((other) => other.tab === tab.value);
  }
  const variants = layers.filter((other) => other.tab === layer.tab);
  setOptions($("variant"), variants.map(({ name, label }) => [name, label]), layer.name);
  $("variant").hidden = variants.length < 2;
  const { length } = layer.steps;
  $("scrub").max = Math.max(0, length - 1);
  $("scrub").disabled = $("play").disabled = length < 2;
  $("past").style.flexGrow = Math.max(0, newestScan());
  $("future").style.flexGrow = length - 1 - newestScan();
  $("play").ariaLabel = isPlaying() ? "Pause" : "Play";
}

/** Shows the layer and the time that the address asks for, or the nearest that there are. */
export function follow(region) {
  const wanted = JSON.stringify([region.version, asked("layer"), asked("time"), wantsMotion]);
  if (wanted === followed) return;
  followed = wanted;
  const time = Date.parse(isPlaying() ? layer?.steps[position()]?.time : asked("time"));
  ({ map, layers } = region);
  layer = layers.find(({ name }) => name === asked("layer")) ?? layers[0];
  drawControls();
  const index = layer.steps.findIndex((step) => Date.parse(step.time) >= time);
  show(Math.max(0, index < 0 ? newestScan() : index));
}

export function unload() {
  clearTimeout(timer);
  showFailure(false);
  drawCaption(null);
  layer = followed = null;
}

function pause() {
  remember({ time: position() === newestScan() ? NEWEST : layer.steps[position()].time });
}

function resume() {
  wantsMotion = true;
  remember({ time: null });
}

$("tabs").addEventListener("change", ({ target }) => go({ layer: layers.find(({ tab }) => tab === target.value).name }));
$("variant").addEventListener("change", () => go({ layer: $("variant").value }));
$("play").addEventListener("click", () => {
  (isPlaying() ? pause : resume)();
  go({});
});
$("scrub").addEventListener("input", () => {
  pause();
  go({});
});
