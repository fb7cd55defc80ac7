// Per-frame plots of a probe: the waveform with speech frames marked, the votes, and their cumulative sum.

import { h, svg } from "../ui/dom.js";
import { formatCount, formatSeconds } from "../ui/format.js";

const BAR_WIDTH = 0.8; // in frames
const TICK_SECONDS = [0.5, 1, 2, 5, 10, 15, 30, 60];
const MAX_TICKS = 7;

/** One path with a bar for each frame for which `getExtent` returns [top, bottom]. */
function createBars(className, values, getExtent) {
  const segments = values.map((value, frame) => {
    const [top, bottom] = getExtent(value, frame) || [];
    return top === undefined ? "" : `M${frame} ${top}h${BAR_WIDTH}V${bottom}h-${BAR_WIDTH}z`;
  });
  return svg("path", { class: className, d: segments.join("") });
}

/** Frames run along x, and y from -1 at the top to 1. */
const createPlot = (className, frameCount, label, ...shapes) =>
  svg(
    "svg",
    {
      class: className,
      viewBox: `0 -1 ${frameCount} 2`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    },
    shapes,
  );

const createLegend = (title, entries) =>
  h(
    "div",
    { class: "legend" },
    h("h3", {}, title),
    Object.entries(entries).map(([className, label]) => h("span", { class: className }, label)),
  );

function createWaveform({ peaks, speech, frame_seconds }) {
  const maxPeak = peaks.reduce((a, b) => Math.max(a, b), 0.01);
  const getExtent = (isSpeech) => (peak, frame) => {
    const height = Math.max(0.012, peak / maxPeak);
    return speech[frame] === isSpeech && [-height, height];
  };
  const [speechDuration, totalDuration] = [speech.filter(Boolean).length, peaks.length].map((value) =>
    formatSeconds(value * frame_seconds),
  );
  const label = `Waveform: ${speechDuration} of speech in ${totalDuration} of audio.`;
  return [
    createLegend("Waveform", { speech: "Speech", pause: "Not speech" }),
    createPlot(
      "waveform",
      peaks.length,
      label,
      createBars("pause", peaks, getExtent(false)),
      createBars("speech", peaks, getExtent(true)),
    ),
  ];
}

function createVotePlot({ votes }) {
  const [acceptCount, rejectCount] = [1, -1].map((side) => votes.filter((vote) => vote === side).length);
  if (!acceptCount && !rejectCount) return null;
  let sum = 0;
  const sums = votes.map((vote) => (sum += vote));
  const yLimit = 1.05 * sums.reduce((a, b) => Math.max(a, Math.abs(b)), 1);
  return [
    createLegend("Each frame's vote", {
      for: `${acceptCount} for`,
      against: `${rejectCount} against`,
      sum: "Running sum",
    }),
    createPlot(
      "votes",
      votes.length,
      `Votes: ${formatCount(acceptCount, "frame")} for the claim, ${rejectCount} against.`,
      svg("path", { class: "zero", d: `M0 0H${votes.length}` }),
      createBars("for", votes, (vote) => vote > 0 && [-0.4, -0.03]),
      createBars("against", votes, (vote) => vote < 0 && [0.03, 0.4]),
      svg("polyline", {
        class: "sum",
        points: sums.map((value, frame) => `${frame + 0.5},${-value / yLimit}`).join(" "),
      }),
    ),
  ];
}

function createTimeAxis(length) {
  const step = TICK_SECONDS.find((value) => length / value <= MAX_TICKS) ?? length;
  const times = Array.from({ length: Math.ceil((0.95 * length) / step) }, (_, value) => value * step);
  const ticks = times.map((time) => h("span", { style: { left: `${(100 * time) / length}%` } }, `${time} s`));
  return h("div", { class: "axis", "aria-hidden": "true" }, ticks);
}

export function createTimelineChart(timeline) {
  const length = timeline.peaks.length * timeline.frame_seconds;
  return length
    ? h("div", { class: "timeline" }, createWaveform(timeline), createVotePlot(timeline), createTimeAxis(length))
    : null;
}
