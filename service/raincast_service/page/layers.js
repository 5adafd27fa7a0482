// What the map can show of a region. A layer has a tab, a label within that tab, a legend, and steps in time.

import { clock, figure } from "./format.js";

const SCANS = 8; // the oldest of the ten could leave the buffer while its tiles load

const step = ({ layer, tiles }, time, caption, ahead = false) => ({ layer, tiles, time, caption, ahead });
const observed = ({ missing, fault }) => (missing ? "Not believed" : fault ? "Observed in part" : "Observed");

/** The links of another variable of the same scan or forecast. */
function ofVariable({ layer, tiles }, variable) {
  const own = layer.replace(/[^/]+(?=\/\d+$)/, variable);
  return { layer: own, tiles: tiles?.replace(layer, own) };
}

export function layersOf({ frames, past }, forecast, legends) {
  // A scan that is not believed is drawn too, all hatched. An empty map would look dry.
  const scans = frames.slice(-SCANS).map((frame) => step(ofVariable(frame.doubts, "rain_rate"), frame.time, observed(frame)));
  const leads = (forecast?.leads ?? []).filter((lead) => Date.parse(lead.valid_time) > Date.parse(frames.at(-1).time));
  const ahead = (links, kind = "Forecast") =>
    leads.map((lead) => step(links(lead), lead.valid_time, `${kind} +${figure(lead.lead_minutes)} min`, true));

  const layers = [
    { name: "rain_rate", tab: "rain_rate", label: "Forecast", title: "Rain rate, mm/h", steps: [...scans, ...ahead((lead) => lead)] },
  ];
  if (leads.length) {
    layers.push(
      ...Array.from({ length: forecast.members > 1 ? forecast.members : 0 }, (_, member) => ({
        name: `member-${member}`,
        tab: "rain_rate",
        label: `Member ${member}`,
        title: `Rain rate in one of ${forecast.members} possible outcomes, mm/h`,
        steps: [...scans, ...ahead((lead) => ofVariable(lead, `member-${member}`), `Member ${member}`)],
      })),
      {
        name: "accumulation",
        tab: "accumulation",
        label: "Rain to come",
        title: `Expected rain since ${clock(forecast.issued_at)}, mm`,
        steps: ahead((lead) => lead.accumulation),
      },
      ...forecast.thresholds_mm_h.map((rate, index) => ({
        name: `probability-${rate}`,
        tab: "probability",
        label: `≥ ${rate} mm/h`,
        title: `Chance of ${rate} mm/h or more, %`,
        steps: ahead((lead) => lead.probability[index]),
      })),
    );
  }
  for (const [window, total] of Object.entries(past ?? {})) {
    const label = window === "1h" ? "Last hour" : `Last ${parseInt(window)} hours`;
    layers.push({
      name: `past-${window}`,
      tab: "accumulation",
      label,
      title: `Rain seen in the ${label.toLowerCase()}, mm`,
      colours: legends.past.steps,
      steps: [step(total, total.until, label)],
    });
  }
  layers.push({
    name: "doubts",
    tab: "doubts",
    label: "Doubts",
    title: "Where the radar is not believed, and why",
    colours: legends.doubts,
    steps: frames.slice(-SCANS).map((frame) => step(frame.doubts, frame.time, observed(frame))),
  });
  return layers.map((layer) => ({ colours: legends[layer.tab].steps, ...layer }));
}
