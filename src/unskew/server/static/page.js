// The page shows only what the server has confirmed, so an answer that looks saved is on disk.
// Users' text is only ever set as textContent.

const KEYS = "123456789abcdefghijklmnopqrst";
const CANNOT_TELL = "0";
const COLOURS = ["#0b62a4", "#b04708", "#1d7a46", "#8a3f9e", "#7a6200", "#b3265c", "#08717d", "#4a4fc4"];
const element = (id) => document.getElementById(id);

let state = { tiles: [], values: [] };
let selected = 0;
let queue = Promise.resolve();
const seenRows = new Set();
const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.intersectionRatio >= 0.5 && seenRows.add(Number(entry.target.dataset.row))),
  { threshold: 0.5 },
);

// Steps run in order, so that fast typing loses no key.
function enqueue(step) {
  queue = queue.then(step);
}

async function exchange(request) {
  const options = request && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...request, revision: state.revision }),
  };
  element("status").textContent = "Saving…";
  let reply;
  try {
    reply = await (await fetch("state", options)).json();
  } catch {
    reply = { error: "The server has stopped, so that was not saved. Run the same command again, and open the new address." };
  }
  element("status").textContent = reply.error ? "" : "All saved.";
  element("error").textContent = reply.error ?? "";
  element("error").hidden = !reply.error;
  if (reply.tiles) {
    const before = state;
    state = reply;
    selected = nextSelection(before, request);
    render();
  }
  return !reply.error;
}

function nextSelection(before, request) {
  const rows = (shown) => shown.tiles.map((tile) => tile.row).join();
  if (rows(before) !== rows(state)) return Math.max(0, state.tiles.findIndex((tile) => !tile.answered));
  if (request?.kind === "undo") {
    const changed = state.tiles.findIndex((tile, index) => JSON.stringify(tile) !== JSON.stringify(before.tiles[index]));
    return changed < 0 ? selected : changed;
  }
  return request?.kind === "answer" && !state.error ? Math.min(selected + 1, state.tiles.length - 1) : selected;
}

function make(tag, text, colourIndex = -1) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (colourIndex >= 0) made.style.setProperty("--colour", COLOURS[colourIndex % COLOURS.length]);
  return made;
}

function tileElement(tile, index) {
  const button = make("button", "");
  const image = Object.assign(make("img", ""), { src: `images/${tile.row}`, alt: `Image ${index + 1}` });
  button.className = "tile";
  button.dataset.row = tile.row;
  button.append(image, make("span", ""));
  button.onclick = () => enqueue(() => select(index));
  watcher.observe(button);
  const item = make("li", "");
  item.append(button);
  return item;
}

function caption(tile) {
  if (tile.answered) return tile.value ?? "cannot tell";
  return tile.value === null ? "no answer" : `${tile.value}?`;
}

function valueButton(value, key, index) {
  const button = make("button", ` ${value ?? "cannot tell"}`, index);
  button.prepend(make("kbd", key?.toUpperCase() ?? ""));
  button.onclick = () => answer(value);
  return button;
}

function render() {
  const isAsking = state.tiles.length > 0 && !state.finished;
  const shownRows = [...document.querySelectorAll(".tile")].map((tile) => tile.dataset.row).join();
  if (shownRows !== state.tiles.map((tile) => tile.row).join()) {
    element("tiles").replaceChildren(...state.tiles.map(tileElement));
  }
  document.querySelectorAll(".tile").forEach((button, index) => {
    const tile = state.tiles[index];
    button.classList.toggle("answered", tile.answered);
    button.lastChild.replaceWith(make("span", caption(tile), state.values.indexOf(tile.value)));
  });
  element("attribute").textContent = state.attribute;
  element("progress").textContent = `${state.answered} of ${state.budget} answered.`;
  element("hint").textContent = state.tiles.some((tile) => !tile.answered && tile.value === null)
    ? "Choose a value for the outlined image, with its key or its button. Arrow keys or a click move the outline."
    : "A dashed caption is a guess. Correct the wrong ones, and then confirm all.";
  element("values").replaceChildren(
    ...state.values.map((value, index) => valueButton(value, KEYS[index], index)),
    valueButton(null, CANNOT_TELL, -1),
  );
  element("findings").replaceChildren(...state.findings.map((text) => make("li", text)));
  element("command").textContent = state.command;
  element("ending-lead").textContent = state.finished
    ? "You can close this page. To train a corrected model, run:"
    : "Choose Finish. Then, to train a corrected model, run:";
  for (const id of ["hint", "tiles", "values", "confirm"]) element(id).hidden = !isAsking;
  element("so-far").hidden = !state.findings.length;
  element("ending").hidden = element("more").hidden = isAsking;
  element("finish").classList.toggle("main", !isAsking);
  element("undo").disabled = !state.can_undo;
  element("controls").hidden = Boolean(state.finished);
  select(selected);
}

function select(index) {
  selected = Math.max(0, Math.min(index, state.tiles.length - 1));
  document.querySelectorAll(".tile").forEach((button, position) => {
    if (position === selected) {
      button.setAttribute("aria-current", "true");
      button.scrollIntoView({ block: "nearest" });
    } else {
      button.removeAttribute("aria-current");
    }
  });
}

function answer(value) {
  enqueue(() => state.tiles.length && exchange({ kind: "answer", row: state.tiles[selected].row, value }));
}

// Guesses are confirmed only if the user has had them on the screen, and only for the round that was shown.
function confirm() {
  const shownRow = state.tiles[0]?.row;
  enqueue(() => {
    if (state.tiles[0]?.row !== shownRow) return;
    const unseen = state.tiles.findIndex((tile) => !tile.answered && !seenRows.has(tile.row));
    if (unseen < 0) return exchange({ kind: "confirm" });
    select(unseen);
    document.querySelector(".tile[aria-current]").scrollIntoView({ block: "start" });
    element("status").textContent = "There are more images. Check these too, and confirm again.";
  });
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isUndo = (key === "u" && !event.ctrlKey && !event.metaKey) || (key === "z" && (event.ctrlKey || event.metaKey));
  const isOnControl = event.target.matches("footer button:focus-visible") && (key === "enter" || key === " ");
  if (state.finished || event.target.matches("input") || isOnControl) return;
  if (!isUndo && (event.ctrlKey || event.metaKey || event.altKey)) return;
  const columns = getComputedStyle(element("tiles")).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
  const index = key.length === 1 ? KEYS.indexOf(key) : -1;
  if (isUndo) enqueue(() => exchange({ kind: "undo" }));
  else if (step) enqueue(() => select(selected + step));
  else if (key === "enter") event.repeat || confirm();
  else if (key === CANNOT_TELL) answer(null);
  else if (index >= 0 && index < state.values.length) answer(state.values[index]);
  else return;
  event.preventDefault();
});

element("confirm").onclick = confirm;
for (const kind of ["undo", "more", "finish"]) element(kind).onclick = () => enqueue(() => exchange({ kind }));
element("controls").addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
element("adding").onsubmit = (event) => {
  event.preventDefault();
  const input = element("new-value");
  enqueue(async () => {
    if (await exchange({ kind: "add", value: input.value })) input.value = "";
  });
  input.blur();
};
enqueue(() => exchange());
