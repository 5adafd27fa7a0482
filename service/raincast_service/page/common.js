// Text from the service reaches the page only through textContent, so it can never become markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** Sets a select's [value, label] options, and keeps its choice. Leaves an open list alone if it can. */
export function setOptions(select, options) {
  const { value } = select;
  if (String([...select.options].map((option) => option.value)) === String(options.map(([key]) => key))) return;
  select.replaceChildren(...options.map(([key, label]) => new Option(label, key, false, String(key) === value)));
}

export const chosen = (name) => document.querySelector(`input[name=${name}]:checked`).value;
export const thresholdOptions = (rates) => rates.map((rate) => [rate, `≥ ${rate} mm/h`]);

let skew = 0;

/** By the service's clock, in milliseconds: a wrong clock here must not make old data look new. */
export const now = () => Date.now() + skew;

export async function request(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(path, { signal: AbortSignal.timeout(30_000), ...post });
  skew = Date.parse(reply.headers.get("Date")) - Date.now() || 0;
  if (!reply.ok) throw Object.assign(new Error(`${path} answered ${reply.status}`), { status: reply.status });
  return reply.json();
}

/** Like `request`, but a reply that a later call has overtaken comes back as null. */
export function newestOnly() {
  let calls = 0;
  return async (...what) => {
    const call = ++calls;
    const reply = await request(...what);
    return call === calls ? reply : null;
  };
}

const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const clock = (time) => new Date(time).toLocaleTimeString([], HOURS);
export const dated = (time) =>
  new Date(time).toLocaleString([], { day: "numeric", month: "short", year: "numeric", timeZoneName: "short", ...HOURS });

export function span(milliseconds) {
  const minutes = Math.max(0, Math.round(milliseconds / 60_000));
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} hours` : `${Math.round(minutes / 1440)} days`;
}

export const figure = (value) => String(Number(value.toFixed(value < 10 ? 1 : 0)));

export const degrees = (value, signs, digits) => `${Number(Math.abs(value).toFixed(digits))}°${signs[+(value < 0)]}`;
