import { h, svg } from "./dom.js";

const PATHS = {
  enroll: "M14 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M3 20c0-3 3-5 7-5s7 2 7 5M19 8v6M16 11h6",
  verify: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  identify: "M18 11a7 7 0 1 1-14 0 7 7 0 0 1 14 0M16 16l5 5M8 10v2M11 8v6M14 10v2",
  speakers: "M13 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M2 20c0-3 3-5 7-5s7 2 7 5M16 4.5c3 1 3 6 0 7M19 15.5c2 1 3 2.5 3 4.5",
  audit: "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3",
  keys: "M12 16a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M11 12.5L20 4M17 7l3 3M14.5 9.5l2 2",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  stop: "M5.5 5.5h13v13h-13z",
  file: "M12 15V4M8 8l4-4 4 4M4 15v5h16v-5",
  accept: "M5 12.5l5 5 9-11",
  reject: "M6 6l12 12M18 6L6 18",
  undecided: "M8 9a4 4 0 1 1 6 3.5c-1.3.7-2 1.3-2 2.5M12 19v.1",
};

export const createIcon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

export const createLogo = () => h("p", { class: "logo" }, h("img", { src: "icon.svg", alt: "" }), "voxseal");
