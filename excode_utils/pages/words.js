// Word heat maps and interaction arcs, for the report and the explorer. They render the records of
// report/records.py. User text enters the DOM only as text nodes.

function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function formatSigned(number, digits) {
  const magnitude = Math.abs(number).toFixed(digits);
  return (number < 0 && Number(magnitude) ? "−" : "+") + magnitude;
}

function findMaxMagnitude(values) {
  const maximum = values.reduce((result, value) => Math.max(result, Math.abs(value)), 0);
  return maximum > 1e-12 ? maximum : 1;
}

const choosePrecision = (maximum) => Math.min(5, Math.max(2, 1 - Math.floor(Math.log10(maximum))));

// The entry of `explanation.classes` for `label`; by default the predicted class, else the first.
function selectClass({ classes, predicted }, label = "") {
  const entry = classes.find((candidate) => candidate.label === (label || predicted));
  return label ? entry : (entry ?? classes[0]);
}

function renderWord(explanation, method, index, maxWeight, tag) {
  const weight = method.weights[index];
  const node = createElement(tag, { className: "excode-word" });
  let caption = weight === null ? "–" : formatSigned(weight, choosePrecision(maxWeight));
  if (explanation.truncated?.includes(index)) {
    caption = "not read";
    node.classList.add("truncated");
    node.title = "Outside the model's context window";
  } else if (method.insignificant?.includes(index)) {
    node.classList.add("insignificant");
    node.title = "Within two standard errors of 0";
  } else if (weight !== null) {
    node.classList.add(weight < 0 ? "away" : "towards");
    // color-mix() rejects percentages above 100, which an unrounded ratio can produce.
    node.style.setProperty("--strength", `${Math.round((100 * Math.abs(weight)) / maxWeight)}%`);
  }
  node.append(createElement("bdi", {}, explanation.words[index]), createElement("small", { dir: "ltr" }, caption));
  return node;
}

// Browsers treat inline boxes as neutral characters, so each directional run needs its own span.
function groupByDirection(nodes, { direction = "ltr", directions = [] }) {
  const line = createElement("div", { dir: direction, className: "excode-line" });
  for (const [index, node] of nodes.entries()) {
    const dir = directions[index] ?? direction;
    if (line.lastChild?.dir !== dir) line.append(createElement("span", { dir }));
    line.lastChild.append(node);
  }
  return line;
}

// Each word spans two grid columns, so an arc can run from centre to centre without measuring.
function renderArcs({ columns, arcs }, direction = "ltr") {
  const maxWeight = findMaxMagnitude(arcs.map((arc) => arc.weight));
  const grid = createElement("div", { className: "excode-arcs", dir: "ltr" });
  for (const { left, right, level, weight, insignificant } of arcs) {
    const label = formatSigned(weight, choosePrecision(maxWeight));
    const kind = insignificant ? "insignificant" : weight < 0 ? "away" : "towards";
    const arc = createElement("div", { className: `excode-arc ${kind}`, role: "img" }, createElement("b", {}, label));
    const note = insignificant ? ", within two standard errors of 0" : "";
    arc.title = `${columns[left]} × ${columns[right]}: ${label}${note}`;
    arc.style.gridColumn = `${2 * left + 2} / ${2 * right + 2}`;
    arc.style.setProperty("--level", level);
    arc.style.setProperty("--thickness", `${insignificant ? 1 : 1 + (3 * Math.abs(weight)) / maxWeight}px`);
    grid.append(arc);
  }
  for (const [index, word] of columns.entries()) {
    const node = createElement("bdi", { className: word === null ? "elided" : "" }, word ?? "…");
    node.style.gridColumn = `${2 * index + 1} / span 2`;
    grid.append(node);
  }
  return createElement("div", { className: "excode-diagram", dir: direction }, grid);
}

// One row of words per method, coloured relative to the largest weight, then the arcs.
// `decorate(node, index, method)` is called for each word.
function renderExplanation(explanation, { methods, diagram }, tag, decorate) {
  const maxWeight = findMaxMagnitude(methods.flatMap((method) => method.weights));
  const grid = createElement("div", { className: "excode-weights" });
  const addRow = (name, content) => grid.append(createElement("div", { className: "excode-method" }, name), content);
  for (const method of methods) {
    const nodes = method.weights.map((_, index) => {
      const node = renderWord(explanation, method, index, maxWeight, tag);
      decorate(node, index, method);
      return node;
    });
    addRow(method.name, groupByDirection(nodes, explanation));
  }
  if (diagram) addRow("Pairs", renderArcs(diagram, explanation.direction));
  return grid;
}
