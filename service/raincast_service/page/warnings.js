// The region's watched places with their warnings, and the list of them.

import { pick } from "./address.js";
import { lastRequest, request } from "./api.js";
import { $, element, write } from "./common.js";
import { clock, counted } from "./format.js";
import { odds } from "./outlook.js";

const STATES = ["active", "unknown", "quiet"]; // the gravest first
const REASONS = {
  stale: "the radar is out of date",
  rejected: "the newest scan is not believed",
  full: "the service has run out of memory",
  no_forecast: "there is no forecast",
  coverage: "too little has been observed",
  outside: "it is outside the region",
  pending: "it has yet to be assessed",
  easing: "it is observed again, and has yet to stay calm",
  gap: "a gap in the radar could hide that much",
  coarse: "its earlier rain is known only by the hour",
  unreachable: "the radar cannot measure that much",
  offline: "the service is not answering",
};

const askPlaces = lastRequest();
let listed;

const LATE_SECONDS = 300;

const named = (rule) => `${rule.depth_mm} mm in ${rule.minutes} min`;
const doubt = (reason, rules = []) => `Not known${rules.length ? ` for ${rules.map(named).join(", ")}` : ""}: ${REASONS[reason] ?? reason}`;

function prospect({ rule, chance, expected_at, reached_at, observed_mm, observed_at, easing_since }) {
  if (reached_at) return `${observed_mm.toFixed(1)} mm fell in the ${rule.minutes} min to ${clock(observed_at ?? reached_at)}`;
  if (expected_at) return `${odds(chance)} chance of ${rule.depth_mm} mm in the ${rule.minutes} min ending about ${clock(expected_at)}`;
  return `Warned of ${named(rule)}, ${easing_since ? "and easing" : "which may still fall"}`;
}

const LEVELS = { red: "Red", amber: "Amber", yellow: "Yellow" };
const labelled = (warning) =>
  `${LEVELS[warning.rule.level]}: ${inWords(warning)}${warning.acknowledged ? ` (acknowledged by ${warning.acknowledged.by})` : ""}`;

function inWords(warning) {
  const { state, reason, rule, delay_seconds } = warning;
  if (state === "unknown") return `Warned of ${named(rule)}. ${doubt(reason)}`;
  return prospect(warning) + (delay_seconds > LATE_SECONDS ? ` (radar ${Math.round(delay_seconds / 60)} min late)` : "");
}

/** Each place as {name, geometry, state, words}, the gravest first. */
export async function readWatched(path) {
  const { places_version, warnings, unknown } = await request(`${path}/warnings`);
  const { features } = places_version ? await askPlaces(places_version, `${path}/places`) : { features: [] };
  const doubts = new Map(unknown.map(({ place, reason, rules }) => [place, doubt(reason, rules)]));
  const places = features.map(({ geometry, properties: { name } }) => {
    const own = warnings.filter(({ place }) => place === name);
    const state = own.some((warning) => warning.state === "active") ? "active" : own.length || doubts.has(name) ? "unknown" : "quiet";
    return { name, geometry, state, words: own.map(labelled).join("\n") || (doubts.get(name) ?? "No warning") };
  });
  const ranks = new Map(warnings.map(({ place }, rank) => [place, rank]).reverse()); // the most urgent come first
  const rank = ({ name }) => ranks.get(name) ?? warnings.length;
  return places.sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || rank(a) - rank(b));
}

/** While the service is away, no place may look as if all were clear. */
export const inDoubt = (places) =>
  places.map((place) => (place.state === "quiet" ? { ...place, state: "unknown", words: doubt("offline") } : place));

function row({ name, state, words }) {
  const button = element("button", "", state);
  button.append(element("strong", name), element("span", words));
  button.addEventListener("click", () => pick({ place: name }));
  return button;
}

/** Warnings stand open. The other places are folded away under their tally. */
export function listWatched(places) {
  const news = JSON.stringify(places.map(({ name, words }) => [name, words]));
  if (news === listed) return;
  listed = news;
  const [warned, unknown, quiet] = STATES.map((state) => places.filter((place) => place.state === state));
  const tally = [[unknown, "not known"], [quiet, "with no warning"]].filter(([some]) => some.length);
  $("watched").hidden = !places.length;
  $("warned").replaceChildren(...warned.map(row));
  $("others").replaceChildren(...[...unknown, ...quiet].map(row));
  $("others").parentElement.hidden = !tally.length;
  write($("tally"), tally.map(([some, words]) => `${counted(some.length, "place")} ${words}`).join(", "));
}
