import { byId, element, read, repeat } from "./common.js";

function row(learner) {
  const name = element("td", "name", element("bdi", "", learner.name));
  if (learner.shares_name) name.append(element("span", "detail", ` learner ${learner.number}`));
  const started = learner.task !== "";
  return element(
    "tr",
    learner.state.toLowerCase().replace(" ", "-"),
    name,
    element("td", "state", element("b", "", learner.state), element("span", "detail", ` ${learner.reason}`)),
    element("td", "", learner.lab || "–"),
    element("td", "", learner.task || "–", element("span", "detail", learner.task_passed ? " passed" : "")),
    element("td", "number", started ? learner.attempts : "–"),
    element("td", "number", started ? learner.hints : "–"),
    element("td", "number", `${learner.minutes_since_progress} min`),
  );
}

function summary(learners) {
  if (!learners.length) return "Nobody has joined yet.";
  const counts = new Map();
  for (const { state } of learners) counts.set(state, (counts.get(state) ?? 0) + 1);
  const parts = [...counts].map(([state, count]) => `${state}: ${count}`);
  return [`Joined: ${learners.length}`, ...parts].join(" · ");
}

let shown = "";

repeat(async () => {
  try {
    const { rule, learners } = await read("private/learners");
    byId("problem").textContent = "";
    // Drawing the same rows again would clear a selection.
    if (shown === JSON.stringify(learners)) return;
    shown = JSON.stringify(learners);
    byId("rule").textContent = rule;
    byId("summary").textContent = summary(learners);
    byId("learners").replaceChildren(...learners.map(row));
  } catch (error) {
    byId("problem").textContent = `${error.message} The table is not up to date.`;
  }
}, 1);
