// Keeps the page up to date with one region. Events bring news at once; a slow poll notices what has none.

import { $, clock, dated, now, request, setOptions, span } from "./common.js";
import { RainMap } from "./map.js";
import * as player from "./player.js";
import { clearPoint, showPoint } from "./point.js";
import { showScores } from "./scores.js";

const POLL_MS = 10_000;
const WAITING_MS = 1500; // for a first scan, a worker, or the service to come back
const LIST_MS = 60_000;

let settings, legends, status, map, place, events, timer;
let region = new URLSearchParams(location.search).get("region");
let listedAt = -Infinity;
const drawn = { grid: null, layers: null };

const path = () => `/v1/regions/${encodeURIComponent(region)}`;

async function listRegions() {
  const { regions } = await request("/v1/regions");
  const names = regions.map(({ name }) => name);
  if (!names.includes(region)) region = regions.find(({ frames }) => frames)?.name ?? names[0];
  setOptions($("region"), names.map((name) => [name, name]));
  Object.assign($("region"), { value: region, hidden: !region });
  listedAt = region ? Date.now() : -Infinity;
}

function listen() {
  if (events?.url.endsWith(`${path()}/events`) && events.readyState !== EventSource.CLOSED) return;
  events?.close();
  events = new EventSource(`${path()}/events`);
  for (const kind of ["open", "scan", "forecast"]) events.addEventListener(kind, refresh);
}

function warn(state, text) {
  if (state) $("age").dataset.state = state;
  else delete $("age").dataset.state;
  if ($("warning").textContent !== text) $("warning").textContent = text;
  $("warning").hidden = !text;
}

function showAge() {
  const { newest_scan, issued_at, replay, stale, failure, waiting_for } = status;
  const age = (time) => span(now() - Date.parse(time));
  $("age").textContent = replay ? `Newest scan ${dated(newest_scan)}` : `Newest scan ${clock(newest_scan)}, ${age(newest_scan)} ago`;
  const cause = failure ?? waiting_for;
  const text = stale
    ? `Out of date: the ${issued_at ? "forecast rests on a scan that" : "newest scan"} is ${age(issued_at ?? newest_scan)} old. Do not rely on it.${failure ? ` No new forecast: ${failure}.` : ""}`
    : cause ? `No new forecast: ${cause}.` : "";
  warn(replay ? "Replay" : stale ? "Stale" : "Live", text);
}

function dropMap() {
  player.unload();
  map?.remove();
  map = place = drawn.grid = drawn.layers = null;
  clearPoint();
}

async function updatePoint() {
  const asked = place;
  if (asked) await showPoint(path(), asked, status, () => asked === place);
}

async function update() {
  [settings, legends] = [settings ?? (await request("/map/settings")), legends ?? (await request("/v1/legend"))];
  if (Date.now() - listedAt > LIST_MS) await listRegions();
  const base = path();
  status = region && (await request(`${base}/status`));
  $("unlock").hidden = true;
  $("welcome").hidden = Boolean(status?.frames);
  document.querySelector("main").hidden = !status?.frames;
  if (!status?.frames) {
    $("command").textContent = `curl --data-binary @scan.nc ${location.origin}/v1/regions/${region ?? "home"}/frames`;
    $("age").textContent = "";
    warn(null, "");
    return dropMap();
  }
  listen();
  const [scans, forecast] = await Promise.all([request(`${base}/frames`), status.issued_at && request(`${base}/forecast`)]);
  if (base !== path()) return;
  showAge();
  const grid = JSON.stringify([base, scans.grid]);
  if (grid !== drawn.grid) {
    dropMap();
    map = new RainMap(scans, settings, (picked) => {
      place = picked;
      updatePoint().catch(offline);
    });
  }
  const layers = JSON.stringify([scans.frames, forecast?.id]);
  if (layers !== drawn.layers) player.load({ map, legends, frames: scans.frames, forecast });
  Object.assign(drawn, { grid, layers });
  await Promise.all([updatePoint(), showScores(base)]);
}

function askForKey() {
  $("unlock").hidden = false;
  $("welcome").hidden = document.querySelector("main").hidden = true;
  $("age").textContent = "";
  warn(null, document.cookie.includes("raincast_key=") ? "That is not one of this service's read keys." : "");
  events?.close();
  dropMap();
}

function offline(error) {
  if (error.status === 401) return askForKey();
  console.warn(error);
  listedAt = -Infinity; // the region may have been deleted
  drawn.layers = null; // tiles may have failed too
  warn("Offline", "The service is not answering, so what you see may be out of date. Trying again.");
}

let running = false;
let again = false;

async function refresh() {
  again = running;
  if (running) return;
  running = true;
  clearTimeout(timer);
  const settled = await update().then(() => status?.frames && !status.pending, offline);
  running = false;
  if (again || $("unlock").hidden) timer = setTimeout(refresh, again ? 0 : settled ? POLL_MS : WAITING_MS);
}

$("region").onchange = () => {
  region = $("region").value;
  history.replaceState(null, "", `?region=${encodeURIComponent(region)}`);
  refresh();
};
// A cookie reaches tiles and event streams too, and stays out of URLs and so out of a proxy's log.
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `raincast_key=${$("key").value.trim()}; SameSite=Strict${secure}`;
  $("unlock").reset();
  $("unlock").hidden = true;
  refresh();
};
$("window").onchange = refresh;
document.onvisibilitychange = () => document.hidden || refresh();
refresh();
