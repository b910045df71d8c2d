// The sentence browser. Its state is the URL fragment, `#anchor?name=value&…`, so that links, reload
// and Back all work on a local file. Only one page of sentences is in the DOM, except for printing.

const PAGE_SIZE = 25;
const MAX_OPTIONS = 30;
const EMPTY_OPTION = "(empty)";
const getElement = (id) => document.getElementById(id);
const form = getElement("filters");
const { columns, sentences } = JSON.parse(getElement("data").textContent);
const collator = new Intl.Collator("en", { numeric: true });
const formatCount = (count) => count.toLocaleString("en");
const predicates = new Map(); // parameter name -> (value) => (sentence) => boolean
let parameters, query, matches;
let isTyping = false;

// The index of the highest weight; null marks a word without a weight.
const findTopWord = (weights) =>
  weights.reduce((top, weight, index) => (weight !== null && (top < 0 || weight > weights[top]) ? index : top), -1);

for (const sentence of sentences) {
  const { label, predicted, explanation } = sentence;
  sentence.mistake = label !== "" && predicted !== "" && label !== predicted;
  sentence.explained = Boolean(explanation);
  const methods = (explanation && selectClass(explanation)?.methods) ?? [];
  const [lime, shap] = ["LIME", "SHAP"].map((name) => methods.find((method) => method.name === name));
  if (lime && shap) sentence.disagree = findTopWord(lime.weights) !== findTopWord(shap.weights);
}

// Controls

const getField = (name) => form.elements.namedItem(name);
const setFieldVisible = (name, isVisible) => (getField(name).parentElement.hidden = !isVisible);
const listDistinct = (getValue) => [...new Set(sentences.map(getValue))];

function addOptions(select, values) {
  select.append(...values.toSorted(collator.compare).map((value) => new Option(value, value)));
}

function initializeSelect(select, getValue) {
  const getOption = (sentence) => getValue(sentence) || EMPTY_OPTION;
  const values = listDistinct(getOption);
  select.append(new Option("any", ""));
  addOptions(select, values);
  select.parentElement.hidden = values.length < 2;
  predicates.set(select.name, (value) => (sentence) => getOption(sentence) === value);
}

// A select for a categorical column, a range for a numeric one, and a substring filter otherwise.
function addColumnFilter(column, index) {
  const getValue = (sentence) => sentence.cells[index];
  const values = listDistinct(getValue);
  const addField = (caption, field) => {
    getElement("column-filters").append(createElement("label", {}, createElement("span", {}, caption), field));
    return field;
  };
  if (values.length <= MAX_OPTIONS) {
    initializeSelect(addField(column, createElement("select", { name: `column.${column}` })), getValue);
  } else if (values.every((value) => Number.isFinite(Number(value)))) {
    for (const [bound, sign, symbol] of [["min", 1, "≥"], ["max", -1, "≤"]]) {
      const name = `${bound}.${column}`;
      addField(`${column} ${symbol}`, createElement("input", { name, type: "number", step: "any" }));
      predicates.set(name, (limit) => (row) => getValue(row) !== "" && sign * (getValue(row) - limit) >= 0);
    }
  } else {
    const name = `column.${column}`;
    addField(`${column} contains`, createElement("input", { name, type: "text" }));
    predicates.set(name, (value) => {
      const folded = foldText(value);
      return (sentence) => foldText(getValue(sentence)).includes(folded);
    });
  }
}

function initializeControls() {
  for (const name of ["split", "label", "predicted"]) initializeSelect(getField(name), (sentence) => sentence[name]);
  columns.forEach(addColumnFilter);
  for (const name of ["mistake", "disagree", "explained"]) predicates.set(name, () => (sentence) => sentence[name]);
  predicates.set("id", (id) => (sentence) => sentence.id === id);

  const getClasses = (sentence) => sentence.explanation?.classes ?? [];
  addOptions(getField("class"), [...new Set(sentences.flatMap(getClasses).map((entry) => entry.label))]);
  // Hide the controls that cannot change the list.
  setFieldVisible("class", sentences.some((sentence) => getClasses(sentence).length > 1));
  setFieldVisible("order", sentences.length > 1 && sentences.some((sentence) => sentence.confidence));
  setFieldVisible("mistake", sentences.some((sentence) => sentence.label));
  setFieldVisible("disagree", sentences.some((sentence) => "disagree" in sentence));
  setFieldVisible("explained", listDistinct((sentence) => sentence.explained).length > 1);
}

// Rendering

function buildFragment(anchor, values) {
  const encoded = String(new URLSearchParams(values));
  return `#${anchor}${encoded && "?"}${encoded}`;
}

function renderHeader(sentence, entry) {
  const { id, source_id, split, label, predicted, confidence } = sentence;
  const header = createElement("header");
  const addNote = (text, className = "") => header.append(createElement("span", { className }, text));
  if (predicted) addNote(`predicted: ${predicted}${confidence ? ` (${Math.round(100 * confidence)}%)` : ""}`, "prediction");
  if (label) addNote(`true label: ${label}`);
  if (sentence.mistake) addNote("mistake", "badge warning");
  if (entry && entry.label !== predicted) addNote(`weights for: ${entry.label}`, "badge");
  if (sentence.disagree && !parameters.get("class")) addNote("top words differ", "badge");
  const link = { className: "permalink", href: buildFragment("sentences", { id }), title: "Link to this sentence" };
  header.append(createElement("a", link, [split, source_id ? `id ${source_id}` : `#${id}`].filter(Boolean).join(" · ")));
  return header;
}

function renderSentence(sentence) {
  const { text, direction = "ltr", cells, explanation } = sentence;
  const label = parameters.get("class") ?? "";
  const entry = explanation && selectClass(explanation, label);
  const article = createElement("article", {}, renderHeader(sentence, entry), createElement("p", { dir: direction }, text));
  if (entry) {
    const topWords = new Map(entry.methods.map((method) => [method, findTopWord(method.weights)]));
    const decorate = (node, index, method) => {
      node.classList.toggle("top", index === topWords.get(method));
      node.classList.toggle("match", matchesWord(explanation.words[index], query));
    };
    article.append(renderExplanation(explanation, entry, "span", decorate));
  }
  const notes = columns.flatMap((column, index) => (cells[index] ? [`${column}: ${cells[index]}`] : []));
  if (!text.trim()) notes.push("This text has no words.");
  else if (!entry) notes.push(explanation ? `No weights for ${label}.` : "Not explained.");
  article.append(createElement("div", { className: "cells" }, ...notes.map((note) => createElement("span", {}, note))));
  return article;
}

function renderList(isPrinting = false) {
  const pageCount = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
  const page = Math.min(pageCount, Math.max(1, Math.trunc(parameters.get("page")) || 1));
  const list = new DocumentFragment();
  for (const sentence of isPrinting ? matches : matches.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)) {
    list.append(renderSentence(sentence));
  }
  getElement("list").replaceChildren(list);
  const noun = sentences.length === 1 ? "sentence" : "sentences";
  getElement("count").textContent = `${formatCount(matches.length)} of ${formatCount(sentences.length)} ${noun}`;
  getElement("no-matches").hidden = matches.length > 0;
  getElement("pager").hidden = pageCount === 1;
  getElement("page").textContent = `Page ${formatCount(page)} of ${formatCount(pageCount)}`;
  for (const [id, target] of [["previous", page - 1], ["next", page + 1]]) {
    Object.assign(getElement(id), { value: target, disabled: target < 1 || target > pageCount });
  }
}

// Applies the URL's parameters to the controls and the list, and returns its anchor.
function applyLocation() {
  const [, anchor, encoded] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  parameters = new URLSearchParams(encoded);
  for (const field of form.elements) {
    const value = parameters.get(field.name) ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.value !== value) field.value = value;
  }
  query = parseQuery(parameters.get("search") ?? "");
  const filters = [...parameters].filter(([name, value]) => value && predicates.has(name));
  const tests = filters.map(([name, value]) => predicates.get(name)(value));
  matches = sentences.filter((sentence) => tests.every((test) => test(sentence)) && matchesQuery(sentence, query));
  const order = { ascending: 1, descending: -1 }[parameters.get("order")];
  if (order) matches.sort((a, b) => order * (a.confidence - b.confidence));

  const active = [...parameters].filter(([name]) => name !== "page");
  getElement("clear").hidden = !active.length;
  getElement("active-filters").textContent = active.map(([name, value]) => `${name} = ${value}`).join("; ");
  for (const link of document.querySelectorAll("a[data-anchor]")) link.href = buildFragment(link.dataset.anchor, parameters);
  renderList();
  return anchor;
}

function scrollToAnchor(anchor) {
  // A link with parameters is about the list, not the sections that precede it.
  const target = parameters.has("id") || parameters.has("page") ? "count" : "browser";
  getElement(anchor === "sentences" && parameters.size ? target : anchor)?.scrollIntoView();
}

function navigate(fragment, { replace = false, scroll = true } = {}) {
  if (fragment !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", fragment);
  const anchor = applyLocation();
  if (scroll) scrollToAnchor(anchor);
}

// Events

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("focusout", () => (isTyping = false));
form.addEventListener("input", ({ target }) => {
  const values = [...new FormData(form)].filter(([, value]) => value);
  // Another class or order is a different view of the same sentences; any other change is a new filter.
  if (["class", "order"].includes(target.name) && parameters.has("id")) values.push(["id", parameters.get("id")]);
  const isText = target.matches("input:not([type=checkbox])");
  navigate(buildFragment("sentences", values), { replace: isText && isTyping, scroll: false });
  isTyping = isText; // Consecutive keystrokes share one history entry.
});
for (const button of getElement("pager").querySelectorAll("button")) {
  button.addEventListener("click", () => {
    parameters.set("page", button.value);
    navigate(buildFragment("sentences", parameters));
  });
}
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(link.getAttribute("href"), { scroll: link.id !== "clear" });
});
addEventListener("popstate", () => {
  isTyping = false;
  scrollToAnchor(applyLocation());
});
addEventListener("beforeprint", () => renderList(true));
addEventListener("afterprint", () => renderList());
matchMedia("print").addEventListener("change", (event) => renderList(event.matches));

initializeControls();
scrollToAnchor(applyLocation());
