// How far what is in view can be trusted: the badge, the newest scan's age, and the banner.

import { now } from "./api.js";
import { $, element, write } from "./common.js";
import { clock, counted, dated, isRecent, minutes } from "./format.js";

// Each kind of notice, the gravest first, with the badge that it calls for.
const BADGES = { key: null, offline: "Offline", tiles: "Incomplete", stale: "Stale", worker: "No worker", forecast: null, quality: null };

const lines = Object.fromEntries(Object.keys(BADGES).map((kind) => [kind, $("warning").appendChild(element("p", "", kind))]));
let status = null;

/** Shows a notice of that kind, or with no text takes it away. */
export function notify(kind, text) {
  write(lines[kind], text || "");
  const grave = Object.keys(BADGES).find((other) => BADGES[other] && lines[other].textContent);
  write($("badge"), BADGES[grave] ?? (!status ? "" : status.replay ? "Replay" : "Live"));
  $("badge").className = grave ? "grave" : status?.replay ? "" : "live";
}

function showAge() {
  const time = status?.newest_scan;
  const when = time && (status.replay || !isRecent(time) ? dated(time) : `${clock(time)}, ${minutes(now() - Date.parse(time))} ago`);
  write($("age"), time ? `Newest scan ${when}` : "");
}

function staleness({ issued_at, newest_scan }) {
  const time = issued_at ?? newest_scan;
  const what = `Out of date: the ${issued_at ? "forecast" : "newest scan"} is`;
  if (isRecent(time)) return `${what} ${minutes(now() - Date.parse(time))} old. Do not rely on it.`;
  return `${what} from ${dated(time)}. If you meant to look at past weather, send it with --set replay=true.`;
}

function disbelief({ disbelieved, doubts, scans_disbelieved, frames }) {
  const since = doubts.find(({ fault }) => fault !== "clutter" && fault !== "masked")?.since;
  if (disbelieved) return `The newest scan is not believed: ${disbelieved}, since ${isRecent(since) ? clock(since) : dated(since)}. That ground counts as not observed.`;
  return scans_disbelieved && `Not believed, whole or in part: ${scans_disbelieved} of the last ${counted(frames, "scan")}.`;
}

/** Takes a region's status, or null when none is in view. */
export function showStatus(latest) {
  status = latest;
  const cause = status?.failure ?? status?.waiting_for;
  notify("stale", status?.stale && staleness(status));
  notify("forecast", cause && `No new forecast: ${cause}.`);
  notify("quality", status && disbelief(status));
  showAge();
}

setInterval(showAge, 1000); // it counts on while the service is away
