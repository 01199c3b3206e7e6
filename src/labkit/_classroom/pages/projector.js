// The address's fragment says what is shown, so a reload stays in place:
// none for the labs, #join, #LAB for a lab's contents, and #LAB/CHAPTER/SLIDE.
import { byId, element, read, repeat } from "./common.js";

/** Each slide gets the largest type, in pixels, in which it fits. */
const LARGEST = { question: 46, tally: 40, answer: 36, explanation: 34, join: 44, plot: 22 };
const USUAL = 30;
const SMALLEST = 18;
/** Long lines of code wrap, so that they do not make the type smaller than this. */
const WRAPPED_CODE = 26;

const main = byId("slide");
const decks = new Map();
/** The counts from a show of hands, for each question. They last until the page is reloaded. */
const hands = new Map();
let course;
/** What is on the stage. A reply that arrives for an earlier view is dropped. */
let view = {};

const go = (...parts) => (location.hash = parts.join("/"));

function fit() {
  const overflows = () => main.scrollHeight > main.clientHeight || main.scrollWidth > main.clientWidth;
  for (let size = LARGEST[view.kind] ?? USUAL; size >= SMALLEST; size--) {
    main.style.fontSize = `${size}px`;
    main.classList.toggle("wrapped", view.kind === "dag" && size <= WRAPPED_CODE);
    if (!overflows()) return;
  }
  main.classList.add("wrapped");
}

function present(next, title, place, keys, ...content) {
  view = next;
  byId("title").textContent = title;
  byId("place").textContent = place;
  byId("keys").textContent = keys;
  byId("count").textContent = "";
  main.className = view.kind;
  main.replaceChildren(...content);
  main.scrollTo(0, 0);
  delete main.dataset.zoom;
  main.dataset.shows = location.hash.slice(1);
  fit();
  refresh();
}

function link(target, text, detail) {
  const made = element("a", "", element("span", "", text), element("span", "detail", detail));
  made.href = `#${target}`;
  return made;
}

function presentMenu(title, place, links, chosen, up) {
  const keys = `↑ ↓ choose · Enter open · ${up ? "Esc all labs · " : ""}J how to join · F full screen`;
  present({ kind: "menu", up: [] }, title, place, keys, element("nav", "", ...links));
  (links[chosen] ?? links[0])?.focus();
}

function presentLabs() {
  const labs = course.labs.filter((lab) => lab.questions);
  const links = labs.map((lab) => link(lab.number, `${lab.number} ${lab.title}`, ""));
  const last = labs.findIndex((lab) => lab.number === sessionStorage.lab);
  presentMenu("Airflow in Production", "Choose a lab", links, last, false);
}

function presentJoin() {
  present(
    { kind: "join" }, "Join the class", "", "J or Esc back",
    element("p", "", "Run this in the course's folder, with your own name:"),
    element("pre", "", `./labctl class join \\\n  ${course.join} \\\n  --name "NAME"`),
    element("p", "aside", "It sends your name, answers and progress. It never sends your code or output. This screen shows no names."),
  );
}

function presentSlide(lab, chapters, chapter, step) {
  const { title, part, slides } = chapters[chapter];
  const slide = slides[step];
  const content = document.createElement("template");
  content.innerHTML = slide.html;
  const place = (c, s) => [lab.number, c + 1, s + 1];
  const contents = [lab.number];
  const nextChapter = chapters[chapter + 1] ? place(chapter + 1, 0) : contents;
  const before = chapter ? place(chapter - 1, chapters[chapter - 1].slides.length - 1) : contents;
  // The instructor must know when the next key shows the result.
  const reveals = slide.kind === "tally" && slides[step + 1].kind !== "question";
  const zoomKey = content.content.querySelector("img") ? "Z zoom · " : "";
  present(
    {
      kind: slide.kind,
      tally: slide.tally,
      next: slides[step + 1] ? place(chapter, step + 1) : nextChapter,
      previous: step ? place(chapter, step - 1) : before,
      nextChapter,
      up: contents,
    },
    slide.title,
    `Lab ${lab.number} · ${part === "Core" ? "" : `${part} · `}${title}`,
    `${step + 1} of ${slides.length} · → ${reveals ? "show the result" : "next"} · ← back · ${zoomKey}N next experiment · Esc contents`,
    content.content,
  );
  sessionStorage.chapter = `${lab.number}/${chapter}`;
}

async function navigate() {
  const asked = location.hash;
  const [number, chapter, step] = asked.slice(1).split("/");
  try {
    course ??= await read("projector/course", 30);
    const lab = course.labs.find((each) => each.number === number);
    if (lab && !decks.has(number)) decks.set(number, await read(`projector/slides/${number}`, 30));
    if (asked !== location.hash) return;
    if (number === "join") return presentJoin();
    sessionStorage.beforeJoin = asked;
    if (!lab) return presentLabs();
    sessionStorage.lab = number;
    const chapters = decks.get(number);
    if (chapters[chapter - 1]?.slides[step - 1]) return presentSlide(lab, chapters, chapter - 1, step - 1);
    const links = chapters.map((each, n) => link(`${number}/${n + 1}/1`, each.title, each.part));
    const last = chapters.findIndex((_, n) => sessionStorage.chapter === `${number}/${n}`);
    presentMenu(`${lab.number} ${lab.title}`, "Choose an experiment", links, last, true);
  } catch (error) {
    if (asked !== location.hash) return;
    present({ kind: "error", up: [] }, "This page cannot be shown", "", "Esc all labs", element("p", "", error.message));
  }
}

function bars(tally) {
  const raised = hands.get(view.tally) ?? [];
  const counts = tally.rows.map((row, n) => row.count + (raised[n] ?? 0));
  const total = counts.reduce((sum, count) => sum + count, 0);
  const byHand = tally.has_choices && !tally.answered;
  const cells = tally.rows.flatMap((row, n) => {
    const bar = element("div", "bar");
    bar.style.width = `${total && (100 * counts[n]) / total}%`;
    return [
      element("span", "label", row.label),
      element("div", "track", bar),
      element("span", "votes", ...(byHand ? [element("kbd", "", `key ${n + 1}`)] : []), counts[n]),
    ];
  });
  const parts = cells.length ? [element("div", "bars", ...cells)] : [];
  if (byHand) parts.push(element("p", "aside", "Ask for a show of hands. A choice's key adds one. With Shift, it removes one."));
  else if (!cells.length) parts.push(element("p", "form", "No answers yet. Say your number, or write it down."));
  return parts;
}

function outcome(tally) {
  if (!tally.mistake_html) return [];
  const mistake = element("p", "aside");
  mistake.innerHTML = tally.mistake_html;
  return [mistake];
}

function draw(tally) {
  view.latest = tally;
  let count = tally.joined ? `Joined: ${tally.joined}` : "";
  if (view.tally && tally.joined) count = `Answered: ${tally.answered} of ${tally.joined}`;
  if (view.kind === "answer") count = tally.answered ? `Right: ${tally.right} of ${tally.answered}` : "";
  byId("count").className = "";
  byId("count").textContent = count;
  const state = JSON.stringify([tally, hands.get(view.tally)]);
  const parts = { tally: bars, answer: outcome }[view.kind];
  if (!parts || view.drawn === state) return;
  view.drawn = state;
  view.parts?.forEach((part) => part.remove());
  view.parts = parts(tally);
  main.append(...view.parts);
  fit();
}

async function refresh() {
  const mine = view;
  if (!mine.tally && !["menu", "join"].includes(mine.kind)) return;
  const query = mine.kind === "answer" ? "?reveal=true" : "";
  try {
    const tally = await read(mine.tally ? `projector/tally/${mine.tally}${query}` : "projector/joined");
    if (mine === view) draw(tally);
  } catch (error) {
    if (mine !== view) return;
    byId("count").className = "problem";
    byId("count").textContent = error.message;
  }
}

function countHand(choice, change) {
  if (view.kind !== "tally" || !view.latest?.has_choices || !view.latest.rows[choice]) return;
  const raised = hands.get(view.tally) ?? [];
  raised[choice] = Math.max(0, (raised[choice] ?? 0) + change);
  hands.set(view.tally, raised);
  draw(view.latest);
}

function zoom() {
  const picture = main.querySelector("img");
  // A wide picture already fills the width.
  if (!picture || picture.naturalWidth / picture.naturalHeight > main.clientWidth / main.clientHeight) return;
  if (main.dataset.zoom === "bottom") delete main.dataset.zoom;
  else main.dataset.zoom = main.dataset.zoom ? "bottom" : "top";
}

function move(direction) {
  if (view.kind === "menu") {
    const links = [...main.querySelectorAll("a")];
    links.at((links.indexOf(document.activeElement) + direction) % links.length)?.focus();
  } else if (view.next) {
    go(...(direction > 0 ? view.next : view.previous));
  }
}

function act(event) {
  const key = event.key.toLowerCase();
  const digit = /^(?:Digit|Numpad)([1-5])$/.exec(event.code);
  const back = () => (location.hash = sessionStorage.beforeJoin ?? "");
  // A presenter's remote control sends Page Down and Page Up.
  if (["arrowright", "arrowdown", "pagedown", " "].includes(key)) move(1);
  else if (["arrowleft", "arrowup", "pageup"].includes(key)) move(-1);
  else if (view.kind === "join" && ["j", "escape", "backspace"].includes(key)) back();
  // In full screen, the browser keeps Escape for itself.
  else if (["escape", "backspace"].includes(key)) go(...(view.up ?? []));
  else if (key === "j") go("join");
  else if (key === "n" && view.nextChapter) go(...view.nextChapter);
  else if (key === "z") zoom();
  else if (key === "f") document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
  else if (digit) countHand(digit[1] - 1, event.shiftKey ? -1 : 1);
  else return false;
  return true;
}

function scale() {
  byId("stage").style.setProperty("--scale", Math.min(innerWidth / 1280, innerHeight / 720));
}

addEventListener("keydown", (event) => {
  // A key that is held down must not run past the tally to the answer.
  const isHeld = event.repeat && view.kind !== "menu";
  if (!(event.ctrlKey || event.metaKey || event.altKey || isHeld) && act(event)) event.preventDefault();
});
addEventListener("hashchange", navigate);
addEventListener("resize", scale);
scale();
await navigate();
repeat(refresh, 0.4);
