// The explorer's front end. It sends the text and the deleted positions, and renders the kernel's `view`.

const RESPONSE_TIMEOUT_MS = 5000;
const TIMEOUT_MESSAGE =
  "No response from the kernel yet. A long text or another running cell delays it. If you interrupted " +
  "the kernel, press Explain to retry. If you restarted it, run this cell again.";

const formatPercent = (probability) => `${(100 * probability).toFixed(1)}%`;

function renderClassBars({ classes, before, after, deleted }) {
  const rows = classes.flatMap((name, i) => {
    const bar = createElement(
      "div",
      { className: "excode-bar" },
      createElement("div", { className: "after", style: `width: ${formatPercent(after[i])}` }),
      createElement("div", { className: "before", style: `width: ${formatPercent(before[i])}` }),
    );
    const tag = after[i] === Math.max(...after) ? "b" : "span";
    const was = deleted.length ? ` (was ${formatPercent(before[i])})` : "";
    return [createElement(tag, {}, name), bar, createElement(tag, {}, formatPercent(after[i]) + was)];
  });
  return createElement("div", { className: "excode-classes" }, ...rows);
}

function render({ model, el }) {
  const input = createElement("input", { dir: "auto", ariaLabel: "Sentence", placeholder: "Type a sentence" });
  const restore = createElement("button", { type: "button", onclick: () => sendRequest({ deleted: [] }) }, "Restore words");
  const form = createElement("form", {}, input, createElement("button", {}, "Explain"), restore);
  const status = createElement("p", { role: "status" });
  const words = createElement("div");
  const output = createElement("div", { style: "display: contents" });
  const root = createElement("div", { className: "excode-explorer" }, form, status, words, output);
  let renderedExplanation; // Rendering unchanged words again would lose the keyboard focus.
  let timeout;

  // A new request_id makes the kernel respond even if nothing else changed, as in a retry.
  function sendRequest(changes) {
    const request = { ...changes, request_id: model.get("request_id") + 1 };
    for (const [name, value] of Object.entries(request)) model.set(name, value);
    model.save_changes();
  }

  function makeDeletable(node, position) {
    node.dataset.position = position;
    node.onclick = () => {
      const deleted = model.get("deleted");
      const others = deleted.filter((other) => other !== position);
      sendRequest({ deleted: deleted.includes(position) ? others : [...deleted, position] });
    };
  }

  function updateStatus(view) {
    clearTimeout(timeout);
    if (view.requestId !== model.get("request_id")) {
      status.textContent = "Waiting for the kernel…";
      timeout = setTimeout(() => (status.textContent = TIMEOUT_MESSAGE), RESPONSE_TIMEOUT_MS);
    } else if (view.explanation) {
      status.textContent =
        `Orange words and arcs push towards “${view.predicted}”, blue ones away; grey ones are within ` +
        "two standard errors of 0. Click words to delete them.";
    } else {
      status.textContent = "Type a sentence and press Enter.";
    }
  }

  function updateView() {
    const [view, text, deleted] = ["view", "text", "deleted"].map((name) => model.get(name));
    const { explanation } = view;
    if (JSON.stringify(explanation) !== renderedExplanation) {
      words.replaceChildren(explanation ? renderExplanation(explanation, selectClass(explanation), "button", makeDeletable) : "");
      renderedExplanation = JSON.stringify(explanation);
    }
    for (const node of words.querySelectorAll("button")) {
      node.ariaPressed = deleted.includes(Number(node.dataset.position));
      node.disabled = view.text !== text || node.matches(".truncated");
    }
    restore.disabled = !deleted.length;
    updateStatus(view);

    const alert = view.error || view.warning;
    output.replaceChildren(...(alert ? [createElement("p", { role: "alert" }, alert)] : []));
    if (view.error) return;
    output.append(renderClassBars(view));
    if (view.deleted.length) {
      const [before, after] = view.logOdds.map((value) => formatSigned(value, 2));
      const remaining = createElement("bdi", { dir: explanation?.direction ?? "ltr" }, view.remainingText);
      output.append(
        createElement("p", {}, "The model now reads: “", remaining, "”"),
        createElement("p", {}, `Log-odds of “${view.predicted}”: ${before} → ${after}`),
      );
    }
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    sendRequest({ text: input.value, deleted: [] });
  };
  // JupyterLab cancels the Enter that would submit a form. Input methods use it to pick a word.
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) form.onsubmit(event);
  };
  const showText = () => (input.value = model.get("text"));
  model.on("change:text", showText);
  for (const name of ["view", "text", "deleted", "request_id"]) model.on(`change:${name}`, updateView);
  model.on("msg:custom", () => root.classList.add("excode-live"));
  // Without this, JupyterLab handles keys pressed on a word as its own shortcuts.
  root.dataset.lmSuppressShortcuts = "true";
  el.append(root);
  showText();
  updateView();
  model.send("live?");
  return () => clearTimeout(timeout);
}

export default { render };
