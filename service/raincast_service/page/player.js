// Playing and scrubbing through the scans and the forecast, in the variable that is chosen.

import { $, chosen, clock, element, figure, setOptions, thresholdOptions } from "./common.js";

const FRAME_MS = 350;
const HOLD_MS = 1200; // on the newest scan and on the last lead
const SCANS = 8; // the oldest of the ten could leave the buffer while its tiles load

let map, legends, frames, forecast, timer;
let steps = [];
let playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;

function stepsOf(variable) {
  const newest = Date.parse(frames.at(-1).time);
  const scans = variable === "rain_rate" ? frames.slice(-SCANS).filter((frame) => frame.layer) : [];
  const leads = (forecast?.leads ?? []).filter((lead) => Date.parse(lead.valid_time) > newest);
  const links = (lead) =>
    ({ rain_rate: lead, accumulation: lead.accumulation, probability: lead.probability[$("chance-of").selectedIndex] })[variable];
  return [...scans, ...leads.map((lead) => ({ ...links(lead), time: lead.valid_time, lead: lead.lead_minutes }))];
}

function drawLegend(variable) {
  const title = {
    rain_rate: "Rain rate, mm/h",
    accumulation: `Expected rain${forecast ? ` since ${clock(forecast.issued_at)}` : ""}, mm`,
    probability: `Chance of ${$("chance-of").value} mm/h or more, %`,
  }[variable];
  const list = element("ol");
  for (const { at_least, colour } of legends[variable].steps) {
    const item = list.appendChild(element("li", figure(at_least * (variable === "probability" ? 100 : 1))));
    item.style.setProperty("--colour", colour);
  }
  list.append(element("li", "No data", "unobserved"));
  $("legend").replaceChildren(element("strong", title), list);
}

async function show(index) {
  clearTimeout(timer);
  const step = steps[index];
  $("scrub").value = index;
  if (!step) map.clear();
  else if (!(await map.show(step))) return;
  // Only now, so that the label is never ahead of the picture.
  $("time").textContent = step ? clock(step.time) : "";
  $("kind").textContent = !step ? "Nothing yet" : step.lead ? `Forecast +${figure(step.lead)} min` : "Observed";
  $("scrub").ariaValueText = `${$("time").textContent}, ${$("kind").textContent}`;
  document.querySelector(".player").classList.toggle("forecast", Boolean(step?.lead));
  if (playing && steps.length > 1) {
    const after = steps[index + 1];
    const hold = !after || (after.lead && !step.lead);
    timer = setTimeout(() => show(after ? index + 1 : 0), hold ? HOLD_MS : FRAME_MS);
  }
}

function rebuild() {
  const variable = chosen("variable");
  const before = steps[$("scrub").value];
  const wasNewestScan = before === steps.findLast((step) => !step.lead);
  steps = stepsOf(variable);
  const scans = steps.filter((step) => !step.lead).length;
  $("chance-of").hidden = variable !== "probability" || !forecast;
  $("scrub").max = Math.max(0, steps.length - 1);
  $("past").style.flexGrow = Math.max(0, scans - 1);
  $("future").style.flexGrow = steps.length - scans;
  drawLegend(variable);
  // Someone who has paused on the newest scan follows it. Elsewhere the time stays.
  const sameTime = steps.findIndex((step) => step.time >= before?.time);
  show(Math.max(0, !before || wasNewestScan ? scans - 1 : sameTime));
}

function setPlaying(value) {
  playing = value;
  $("play").ariaLabel = playing ? "Pause" : "Play";
}

export function load(data) {
  if (data.map !== map) steps = [];
  ({ map, legends, frames, forecast } = data);
  setOptions($("chance-of"), thresholdOptions(forecast?.thresholds_mm_h ?? []));
  rebuild();
}

export const unload = () => clearTimeout(timer);

setPlaying(playing);
$("variable").onchange = $("chance-of").onchange = rebuild;
$("play").onclick = () => {
  setPlaying(!playing);
  show(Number($("scrub").value));
};
$("scrub").oninput = () => {
  setPlaying(false);
  show(Number($("scrub").value));
};
