// Saves a plot as SVG, with its title and legend. The file is built on a click, so the page holds each plot only once.
// Text is only ever set as text content, never parsed as markup.
const SVG = "http://www.w3.org/2000/svg", FONT = "Helvetica, Arial, sans-serif";
const INK = "#1c2530", MUTED = "#55616e", RULE = "#e3e7eb", PAD = 16;
const ruler = document.createElement("canvas").getContext("2d");

function add(parent, name, attributes) {
  const element = parent.appendChild(document.createElementNS(SVG, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// Adds a line of text, and returns the x at which it ends.
function write(svg, text, x, y, { size = 12, weight = "normal", fill = INK, anchor = "start" } = {}) {
  const attributes = { x, y, fill, "font-size": size, "font-weight": weight, "text-anchor": anchor };
  add(svg, "text", attributes).textContent = text.replace(/[\0-\x1f\ufffe\uffff]/g, " "); // XML forbids these
  ruler.font = `${weight} ${size}px ${FONT}`;
  return x + ruler.measureText(text).width;
}

// Adds a cell's text and tags with its detail below them, and returns the x at which they end.
function writeCell(svg, cell, y, style) {
  const tags = [...cell.querySelectorAll(".tag")].map(tag => ` (${tag.textContent})`).join("");
  const end = write(svg, cell.querySelector("bdi").textContent + tags, PAD, y, style);
  const detail = cell.querySelector("small");
  return detail ? Math.max(end, write(svg, detail.textContent, PAD, y + 14, { size: 10, fill: MUTED })) : end;
}

// Each of the two functions below draws a figure from `top` down, and returns the x and y at which it ends.
function drawChart(svg, figure, top) {
  const bytes = Uint8Array.from(atob(figure.querySelector("img").src.split(",")[1]), byte => byte.charCodeAt(0));
  const chart = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml").documentElement;
  const [width, height] = chart.getAttribute("viewBox").split(" ").slice(2).map(size => size * 1.5);
  for (const [key, value] of Object.entries({ x: PAD, y: top, width, height })) chart.setAttribute(key, value);
  svg.append(chart);
  let right = PAD + width, y = top + height;
  for (const entry of figure.querySelectorAll(".legend li")) {
    y += 16;
    const line = add(svg, "g", { transform: `translate(${PAD} ${y - 6}) scale(2)` });
    line.append(entry.querySelector("path").cloneNode());
    right = Math.max(right, write(svg, entry.querySelector("bdi").textContent, PAD + 36, y));
  }
  return [right, y];
}

function drawIntervals(svg, figure, top) {
  const TRACK = 320, ROW = 34, bars = [...figure.querySelectorAll(".bar:not(.axis)")], bottom = top + ROW * bars.length;
  const ends = bars.map((bar, row) => writeCell(svg, bar.querySelector(".name"), top + ROW * row + 15));
  const left = Math.max(PAD, ...ends) + 24, along = share => left + TRACK * parseFloat(share) / 100;
  figure.querySelectorAll(".ticks span").forEach((tick, index, ticks) => {
    const x = along(100 * index / (ticks.length - 1));
    add(svg, "path", { d: `M${x} ${top}V${bottom}`, stroke: RULE });
    write(svg, tick.textContent, x, bottom + 14, { size: 10, fill: MUTED, anchor: "middle" });
  });
  let right = left + TRACK;
  bars.forEach((bar, row) => {
    const y = top + ROW * (row + 0.5), line = bar.querySelector(".track i"), dot = bar.querySelector(".track b");
    if (line) {
      const color = getComputedStyle(bar).getPropertyValue("--mark").trim();
      const [low, high] = line.getAttribute("style").match(/-?\d+\.\d+(?=%)/g).map(along);
      add(svg, "path", { d: `M${low} ${y}H${high}`, stroke: color, "stroke-width": 2 });
      add(svg, "circle", { cx: along(dot.style.left), cy: y, r: 4, fill: color });
    }
    const value = [...bar.querySelector(".value").childNodes].map(part => part.textContent.trim());
    const text = value.length > 1 ? `${value[0]} (${value[1]})` : value[0];
    right = Math.max(right, write(svg, text, left + TRACK + 16, y + 4));
  });
  return [right, bottom + 14];
}

function savePlot(figure, name) {
  const svg = document.createElementNS(SVG, "svg"), caption = figure.querySelector("figcaption");
  add(svg, "rect", { width: "100%", height: "100%", fill: "#fff" });
  const titleEnd = writeCell(svg, caption, PAD + 12, { size: 14, weight: "bold" });
  const draw = figure.querySelector("img") ? drawChart : drawIntervals;
  const [right, bottom] = draw(svg, figure, PAD + (caption.querySelector("small") ? 36 : 22));
  const width = Math.ceil(Math.max(right, titleEnd) + PAD), height = Math.ceil(bottom + PAD);
  const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT };
  for (const [key, value] of Object.entries(attributes)) svg.setAttribute(key, value);
  const link = document.createElement("a");
  link.href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  link.download = name;
  link.click();
}

for (const button of document.querySelectorAll("button[data-file]")) {
  button.hidden = false;
  button.addEventListener("click", () => savePlot(button.closest("figure"), button.dataset.file));
}
