// Keeps the page up to date with its address and with the service.
// It polls. An event stream in each tab would use up the six connections that a browser allows a host.

import { NOTHING_PICKED, asked, go, remember } from "./address.js";
import { clearAnswer, showAnswer } from "./answer.js";
import { request } from "./api.js";
import { $, setOptions, write } from "./common.js";
import { layersOf } from "./layers.js";
import { RainMap } from "./map.js";
import { notify, showStatus } from "./notices.js";
import * as player from "./player.js";
import { clearScores, showScores } from "./scores.js";
import { inDoubt, listWatched, readWatched } from "./warnings.js";

const POLL_MS = 3000;
const LIST_MS = 8000; // the list reads every region, so it is asked for less often

let settings, legends, timer;
let regions = [];
let listedAt = -Infinity;
let open = null; // the region in view: what the service last said of it, and its map

function showScreen(id) {
  for (const screen of document.querySelectorAll(".screen")) screen.hidden = screen.id !== id;
}

function close() {
  player.unload();
  open?.map.remove();
  open = null;
  clearAnswer();
  clearScores();
  showStatus(null);
  showScreen(null);
}

function showChooser() {
  const names = regions.map(({ name }) => [name, name]);
  const known = regions.some(({ name }) => name === asked("region"));
  setOptions($("region"), known ? names : [["", "Choose a region"], ...names], asked("region"));
  $("region").hidden = !names.length;
}

async function listRegions() {
  ({ regions } = await request("/v1/regions").catch(async (error) => {
    if (error.status !== 403 || !asked("region")) throw error;
    // A key for some regions may not list them, but can open the one in the address.
    return { regions: [await request(`/v1/regions/${encodeURIComponent(asked("region"))}/status`)] };
  }));
  listedAt = Date.now();
  if (!asked("region") && regions.length) remember({ region: (regions.find(({ frames }) => frames) ?? regions[0]).name });
  showChooser();
}

function showEmpty(name, exists) {
  close();
  const key = settings.writes_need_key ? '-H "Authorization: Bearer $RAINCAST_KEY" ' : "";
  write($("command"), `curl ${key}--data-binary @scan.nc ${location.origin}/v1/regions/${exists ? name : "home"}/frames`);
  write($("missing-name"), name ?? "");
  showScreen(name && !exists ? "missing" : "welcome");
}

function showWatched() {
  open.map.watched.show(open.places);
  listWatched(open.places);
}

/** Brings the map and the panels into line with the address. */
function follow() {
  open.map.follow();
  player.follow(open);
  showWatched();
  return Promise.all([showAnswer(open), showScores(open)]);
}

function deleted(error) {
  if (error.status !== 404) throw error;
  return false;
}

async function update() {
  settings ??= await request("/map/settings");
  legends ??= await request("/v1/legend");
  if (!open || Date.now() - listedAt > LIST_MS) await listRegions();
  const name = asked("region");
  const path = `/v1/regions/${name}`;
  const status = regions.some((region) => region.name === name) && (await request(`${path}/status`).catch(deleted));
  const [scans, forecast, places, working] = await Promise.all([
    status.frames && request(`${path}/frames`),
    status.issued_at && request(`${path}/forecast`),
    status.frames && readWatched(path),
    request("/readyz").catch((error) => error.status !== 503),
  ]);
  if (name !== asked("region")) return;
  notify("offline", "");
  notify("worker", !working && "No worker is running, so no new forecast is being made.");
  if (!scans?.grid) return showEmpty(name, Boolean(status));

  if (JSON.stringify(scans.grid) !== JSON.stringify(open?.scans.grid)) close();
  showScreen("main");
  showStatus(status);
  const version = JSON.stringify([path, scans, forecast?.id, status.stale, status.pending]);
  const map = open?.map ?? new RainMap(scans, settings);
  open = { name, path, status, scans, places, version, map, layers: layersOf(scans, forecast, legends) };
  await follow();
}

function askForKey(error) {
  close();
  showScreen("unlock");
  const cause = error.status === 403 ? `The map cannot use that key: ${error.message}.` : "That is not one of this service's read keys.";
  notify("offline", "");
  notify("key", document.cookie.includes("raincast_key=") && cause);
  $("key").focus();
}

function fail(error) {
  if (error.status === 401 || error.status === 403) return askForKey(error);
  console.warn(error);
  notify("worker", "");
  notify("offline", `The service is not answering${open ? ", so the map may be out of date" : ""}. Trying again.`);
  clearAnswer("No answer");
  if (!open) return;
  open.places = inDoubt(open.places);
  showWatched();
}

let running = false;
let again = false;

async function poll() {
  again = running;
  if (running) return;
  running = true;
  clearTimeout(timer);
  await update().catch(fail);
  running = false;
  if (again) poll();
  else if ($("unlock").hidden && !document.hidden) timer = setTimeout(poll, POLL_MS);
}

addEventListener("popstate", () => {
  if (open?.name === asked("region")) return follow().catch(fail);
  close();
  showChooser();
  poll();
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
$("region").addEventListener("change", () => go({ region: $("region").value, map: null, time: null, ...NOTHING_PICKED }));
// A cookie reaches tiles too, and stays out of URLs and so out of a proxy's log.
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `raincast_key=${$("key").value.trim()}; SameSite=Strict${secure}`;
  $("unlock").reset();
  notify("key", "");
  showScreen(null);
  poll();
});
poll();
