// Formats numbers, times and codes for display.

import { h } from "./dom.js";

const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const createTime = (iso) => h("time", { datetime: iso, title: iso }, TIME_FORMAT.format(new Date(iso)));
export const formatSeconds = (value) => `${value.toFixed(1)} s`;
/** Rounds up, so that a positive `value` is never displayed as 0.0 s. */
export const formatRemainingSeconds = (value) => formatSeconds(Math.ceil(value * 10) / 10);
export const formatScore = (value) => value?.toFixed(2).replace("-", "−");
export const formatDecibels = (value) => `${Math.round(value)} dB`;
export const formatKilohertz = (hertz) => `${(hertz / 1000).toFixed(1)} kHz`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatCount = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
/** `not_enough_speech` gives "Not enough speech". */
export const formatCode = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
