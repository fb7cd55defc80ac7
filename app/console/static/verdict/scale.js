// Plots a score against the reject and accept thresholds.

import { h } from "../ui/dom.js";
import { formatScore } from "../ui/format.js";

/** Map `score` to (0, 1): linear between the thresholds at 1/3 and 2/3, asymptotic outside. */
function computePosition(score, { reject, accept }) {
  const gap = accept - reject;
  const compressDistance = (distance) => distance / (distance + (gap || 1));
  if (score >= accept) return (2 + compressDistance(score - accept)) / 3;
  if (score < reject) return (1 - compressDistance(reject - score)) / 3;
  return (1 + (score - reject) / gap) / 3;
}

export function createScoreScale(score, thresholds) {
  const [value, reject, accept] = [score, thresholds.reject, thresholds.accept].map(formatScore);
  const toLeftStyle = (fraction) => ({ left: `${100 * fraction}%` });
  const position = computePosition(score, thresholds);
  const labelStyle = { translate: `${-100 * position}%` }; // keeps the label within the scale
  const createZone = (verdict, label) => h("span", { class: `zone ${verdict}` }, label);
  return h(
    "div",
    { class: "scale", role: "img", "aria-label": `Score ${value}. Rejected below ${reject}, accepted from ${accept}.` },
    createZone("reject", "Reject"),
    createZone("undecided", "Undecided"),
    createZone("accept", "Accept"),
    h("span", { class: "threshold", style: toLeftStyle(1 / 3) }, reject),
    h("span", { class: "threshold", style: toLeftStyle(2 / 3) }, accept),
    h("span", { class: "marker", style: toLeftStyle(position) }, h("b", { style: labelStyle }, `Score ${value}`)),
  );
}
