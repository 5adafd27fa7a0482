// Live scores against lead time, beside the baselines.

import { chart, line } from "./chart.js";
import { $, chosen, newestOnly, setOptions, thresholdOptions } from "./common.js";

const METHODS = ["persistence", "extrapolation", "model"];
const MEANINGS = {
  csi: "Critical success index: how well forecast and observed rain overlap. 1 is perfect.",
  pod: "Probability of detection: the share of observed rain that was forecast. 1 is perfect.",
  far: "False alarm ratio: the share of forecast rain that did not fall. 0 is perfect.",
};

const ask = newestOnly();
const plot = chart($("score-chart"), {
  x: { label: "Lead time, minutes", space: 40 },
  y: { size: 36 },
  scales: { x: { time: false }, y: { range: [0, 1] } },
  series: [{}, line("persistence", [2, 5]), line("extrapolation", [8, 5]), line("model")],
});
let scores = [];

function draw() {
  const measure = chosen("measure");
  const rows = scores.filter((row) => row.threshold_mm_h === Number($("threshold").value));
  const of = (method) => rows.filter((row) => row.method === method);
  const model = of("model");
  const defined = rows.some((row) => row[measure] !== null);
  $("scores").hidden = !defined;
  plot.setData([model.map((row) => row.lead_minutes), ...METHODS.map((method) => of(method).map((row) => row[measure]))]);
  const figures = model.map((row) => `${row[measure]?.toFixed(2) ?? "none"} at ${row.lead_minutes} minutes`);
  $("score-chart").ariaLabel = `${measure.toUpperCase()}: ${figures.join(", ")}`;
  const count = Math.max(...model.map((row) => row.forecasts));
  if (defined) $("meaning").textContent = `${MEANINGS[measure]} From ${count} forecast${count > 1 ? "s" : ""}.`;
  else if (rows.length) $("meaning").textContent = "There was no rain this heavy to score.";
  else $("meaning").textContent = "Scores appear once later scans have checked a forecast.";
}

export async function showScores(path) {
  const reply = await ask(`${path}/scores?window=${$("window").value}`);
  if (!reply) return;
  scores = reply.scores;
  setOptions($("threshold"), thresholdOptions([...new Set(scores.map((row) => row.threshold_mm_h))]));
  $("threshold").hidden = !scores.length;
  draw();
}

$("measure").onchange = $("threshold").onchange = draw;
