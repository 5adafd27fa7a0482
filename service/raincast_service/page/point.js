// The rain at the place that was picked, in words and as a chart.

import { chart, colour, line } from "./chart.js";
import { $, clock, degrees, figure, newestOnly, now, span } from "./common.js";

const ask = newestOnly();
const edge = { width: 0, points: { show: false } };
const plot = chart($("point-chart"), {
  x: { values: (_, times) => times.map((time) => clock(time * 1000)), space: 56 },
  y: { label: "mm/h" },
  scales: { y: { range: (_, __, most) => [0, Math.max(1, most * 1.08)] } },
  series: [{}, edge, edge, line("observed"), line("model")],
  bands: [{ series: [1, 2], fill: colour("range") }],
});

function outlook(point, issued_at, { stale, replay }) {
  const { starts, stops, resumes, known_until } = point;
  const present = replay ? Date.parse(issued_at) : now();
  const wait = (turn) => Date.parse(turn.time) - present;
  const again = resumes ? `, and again from ${clock(resumes.time)}` : "";
  const until = stops ? ` until about ${clock(stops.time)}${again}` : "";
  if (point.now === "outside") return "Outside this region";
  if (stale) return "Out of date";
  if (point.now === "rain") return `Raining${until || (known_until ? `, with no break expected by ${clock(known_until)}` : " now")}`;
  if (starts) return `${wait(starts) >= 60_000 ? `Rain in ${span(wait(starts))}` : "Rain about now"}${until && `,${until}`}`;
  if (point.now === "unobserved") return "Not observed by radar";
  return known_until ? `No rain expected by ${clock(known_until)}` : "Dry now, with no forecast here";
}

function details({ peak, forecast }, thresholds) {
  const last = forecast.findLast((lead) => lead.accumulation_mm !== null);
  const chances = forecast.map((lead) => lead.probability[0]).filter((chance) => chance !== null);
  return [
    peak && `Peak of ${figure(peak.mm_h)} mm/h at ${clock(peak.time)}.`,
    last && `${figure(last.accumulation_mm)} mm expected by ${clock(last.time)}.`,
    chances.length && `The chance of ${thresholds[0]} mm/h or more reaches ${Math.round(100 * Math.max(...chances))}%.`,
  ].filter(Boolean).join(" ");
}

export function clearPoint() {
  $("place").textContent = "Rain at a place";
  $("outlook").textContent = "Pick a place on the map";
  $("details").textContent = "Click or tap it. With a keyboard, move the map with the arrow keys and press Enter.";
  $("point").hidden = true;
}

/** `isCurrent` says whether the answer is still wanted when it comes. */
export async function showPoint(path, place, status, isCurrent) {
  const reply = await ask(`${path}/points`, { points: [place] });
  if (!reply || !isCurrent()) return;
  const [point] = reply.points;
  const { observed, forecast } = point;
  $("place").textContent =
    "row" in place ? `Row ${place.row}, column ${place.col}` : `${degrees(place.lat, "NS", 3)} ${degrees(place.lon, "EW", 3)}`;
  $("outlook").textContent = outlook(point, reply.issued_at, status);
  $("details").textContent = details(point, reply.thresholds_mm_h);
  $("point").hidden = observed.length < 2;

  // The forecast's lines start from the newest scan.
  const ahead = (name) => [
    ...observed.map((scan) => (scan === observed.at(-1) && forecast.length ? scan.mm_h : null)),
    ...forecast.map((lead) => lead[name]),
  ];
  plot.setData([
    [...observed, ...forecast].map((entry) => Date.parse(entry.time) / 1000),
    ahead("p90_mm_h"),
    ahead("p10_mm_h"),
    [...observed.map((scan) => scan.mm_h), ...forecast.map(() => null)],
    ahead("mm_h"),
  ]);
}
