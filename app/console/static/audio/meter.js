// The microphone level meter, and an energy-based estimate of speech duration.

import { h } from "../ui/dom.js";

const BAR_COUNT = 48;
const FLOOR_DB = -60;
const MIN_ABOVE_NOISE_DB = 6;
const MAX_BELOW_PEAK_DB = 25;

/** Displays the last `BAR_COUNT` levels, the newest on the right. */
export function createLevelMeter() {
  const bars = Array.from({ length: BAR_COUNT }, () => h("span"));
  const element = h(
    "div",
    { class: "meter", role: "meter", "aria-label": "Microphone level", "aria-valuenow": 0 },
    bars,
  );
  function pushLevel(decibels) {
    const level = Math.round(100 * Math.min(1, Math.max(0, 1 - decibels / FLOOR_DB)));
    element.setAttribute("aria-valuenow", level);
    element.append(element.firstChild);
    element.lastChild.style.height = `${level}%`;
  }
  return Object.assign(element, { pushLevel });
}

/** Returns a function from (level in dBFS, elapsed seconds) to the estimated seconds of speech so far. */
export function createSpeechEstimator() {
  const levels = [];
  return (decibels, seconds) => {
    levels.push(decibels);
    const sorted = levels.toSorted((a, b) => a - b);
    const getQuantile = (fraction) => sorted[Math.floor(fraction * sorted.length)];
    const threshold = Math.max(FLOOR_DB, getQuantile(0.1) + MIN_ABOVE_NOISE_DB, getQuantile(0.95) - MAX_BELOW_PEAK_DB);
    return (seconds * levels.filter((level) => level > threshold).length) / levels.length;
  };
}
