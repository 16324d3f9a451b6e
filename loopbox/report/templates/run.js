"use strict";
// Builds a turn, and then its page, when it is first opened. Text only ever becomes text nodes.

const { messages, stretches, turns } = JSON.parse(document.getElementById("conversation").textContent);
const ROLES = { system: "System", tools: "Tools", user: "User", model: "Model", result: "Result", error: "Error" };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function block(text, className = "") {
  const made = element("pre", className, text);
  made.tabIndex = 0;
  return text ? made : null;
}

function folded(className, title, build) {
  const details = element("details", className, element("summary", "", title));
  details.addEventListener("toggle", () => details.append(element("div", "", build())), { once: true });
  return details;
}

function call([tool, args]) {
  const rows = args.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", block(value) ?? "(empty)")]);
  return element("div", "call", element("code", "tool", tool), element("dl", "", rows));
}

function thinking(text) {
  return text ? folded("thinking", "Thinking", () => block(text, "prose")) : null;
}

function labelled(role, ...children) {
  return element("div", `message ${role}`, element("h3", "", ROLES[role]), element("div", "", ...children));
}

function message(place) {
  const [role, text, calls = [], reasoning = ""] = messages[place];
  return labelled(role, thinking(reasoning), block(text), calls.map(call));
}

function turnBody(turn) {
  const [, text, calls, reasoning] = messages[turn.reply];
  const said = text || reasoning ? labelled("model", thinking(reasoning), block(text, "prose")) : null;
  const acts = calls.flatMap((made, place) => [labelled("model", call(made)), message(turn.results[place])]);
  const title = `The page that the model saw: system prompt, tools and ${turn.length - 2} messages`;
  const page = folded("page", title, () => stretches[turn.stretch].slice(0, turn.length).map(message));
  return element("div", "body", said, acts, page);
}

document.querySelectorAll(".turn").forEach((details, place) => {
  details.addEventListener("toggle", () => details.append(turnBody(turns[place])), { once: true });
});

function openLinkedTurn() {
  const details = document.getElementById(location.hash.slice(1));
  if (details?.matches(".turn")) {
    details.open = true;
    details.firstElementChild.focus();
  }
}
addEventListener("hashchange", openLinkedTurn);
openLinkedTurn();
