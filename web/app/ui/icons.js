// Line drawings on a grid of 24.

const SHEET = "M14 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8zM14 3v5h5";
const FOLDER = "M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z";
const FRAME = "M6 4h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z";
const TRAY = "M4 16v2a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-2";

/** @type {(x: number, y: number, r: number) => string} */
const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const TURN = "M4 12a8 8 0 1 0 2.4-5.7L4 8.5M4 4v4.5h4.5";

const SHAPES = {
  file: SHEET,
  text: `${SHEET}M9 13h6M9 17h4`,
  pdf: `${SHEET}M9 17v-5h2a1.5 1.5 0 0 1 0 3H9`,
  code: `${SHEET}M10.5 12.5l-2 2 2 2M13.5 12.5l2 2-2 2`,
  archive: `${SHEET}M10 7v1M10 11v1M10 15v2`,
  sheet: `${FRAME}M4 10h16M4 15h16M10 4v16`,
  slides: "M3 5h18M5 5v10h14V5M12 15v3l-3 3M12 18l3 3",
  image: `${FRAME}${ring(9, 9.5, 1.3)}M5 19l9-7.5 6 5`,
  video: `${FRAME}M10 9v6l5-3z`,
  audio: `${ring(7, 17.5, 2.5)}${ring(16.5, 15.5, 2.5)}M9.5 17.5V6L19 4v11.5`,
  folder: FOLDER,
  mount: `${FOLDER}${ring(12, 11.7, 1.4)}M9.2 16.2a3.2 2.4 0 0 1 5.6 0`,
  newFolder: `${FOLDER}M12 10.5v5.5M9.25 13.25h5.5`,
  move: `${FOLDER}M8.5 13.25h7M13 10.75l2.5 2.5-2.5 2.5`,
  album: "M6 8h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2v-8a2 2 0 0 1 2-2zM7 4.5h10M6 19.5l7-6 7 4.5",
  people: `${ring(9, 8.5, 3.2)}M3 19.5a6 5.5 0 0 1 12 0M16 5.5a3.2 3.2 0 0 1 0 6M18 14.8a5.5 5.5 0 0 1 3 4.7`,
  person: `${ring(12, 8.5, 3.7)}M5 20a7 6 0 0 1 14 0`,
  link: "M10.5 7.5l1.7-1.7a4.2 4.2 0 0 1 6 6l-1.7 1.7M13.5 16.5l-1.7 1.7a4.2 4.2 0 0 1-6-6l1.7-1.7M9.5 14.5l5-5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  search: `${ring(10.5, 10.5, 6)}M15 15l5 5`,
  upload: `${TRAY}M12 15V4M7.5 8.5L12 4l4.5 4.5`,
  download: `${TRAY}M12 4v11M7.5 10.5L12 15l4.5-4.5`,
  copy: "M10 8h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-8a2 2 0 0 1-2-2v-8a2 2 0 0 1 2-2zM4 15V6a2 2 0 0 1 2-2h9",
  rename: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  history: `${TURN}M12 8v4l3 2`,
  restore: TURN,
  rewind: "M11 7v10l-7-5zM20 7v10l-7-5z",
  server: "M4 4.5h16v6H4zM4 13.5h16v6H4zM7.5 7.5h.5M7.5 16.5h.5",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h10M16 8l4 4-4 4",
  warning: "M12 4l9 15.5H3zM12 10v4M12 16.7v.1",
  keyboard: "M3 6.5h18v11H3zM7 10h.1M10.3 10h.1M13.7 10h.1M17 10h.1M8 14h8",
  eye: `M2.5 12a10.5 10.5 0 0 1 19 0 10.5 10.5 0 0 1-19 0z${ring(12, 12, 2.5)}`,
  more: `${ring(5.5, 12, 0.7)}${ring(12, 12, 0.7)}${ring(18.5, 12, 0.7)}`,
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  left: "M14.5 6l-6 6 6 6",
  right: "M9.5 6l6 6-6 6",
  down: "M6 9.5l6 6 6-6",
  play: "M8 5.5v13l10.5-6.5z",
  pause: "M9 6v12M15 6v12",
};

/** @typedef {keyof typeof SHAPES} Icon */

const SVG = "http://www.w3.org/2000/svg";

/** @param {Icon} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", SHAPES[name]);
  svg.append(path);
  return svg;
}
