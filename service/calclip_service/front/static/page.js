// Names and messages reach the document only as text nodes.

const FIRST_ROWS = 8;
const NONE = "_none";
const NONE_IN_WORDS = "None of these";
const DECISIONS = {
  accept: ["Accept.", "This label can be acted on."],
  reject: ["Reject.", "The image is of none of these classes."],
  review: ["Review.", "A person should look at this image."],
};

const $ = (id) => document.getElementById(id);
// Under a proxy's prefix too, with or without its last slash.
const address = (route) => location.origin + location.pathname.replace(/\/?$/, "/") + route;

let key = "";
let models = [];
let image = null;
let pending = new AbortController();
const typed = new Map(); // each model's classes, as an adapter refuses another's

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function percent(share) {
  if (share > 0.999) return ">99.9%";
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

async function call(route, options = {}) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(key)); // a header holds bytes
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${bytes}` }) };
  const response = await fetch(address(route), { ...options, headers }).catch(() => {
    throw new Error("The service cannot be reached. Check that it is running, and try again.");
  });
  const { status } = response;
  const body = await response.json().catch(() => null); // a proxy's errors are not JSON
  if (response.ok && body) return body;
  let message = body?.error?.message ?? `The service, or a proxy before it, answered ${status}.`;
  if (status === 401) {
    message = key ? "That API key is wrong. Enter it again." : "This service needs its API key. Enter it above.";
    $("unlock").hidden = false;
    $("key").focus();
  }
  throw Object.assign(new Error(message), { status });
}

async function listModels() {
  const before = $("model").value;
  try {
    const found = (await call("models")).models;
    if (!$("unlock").hidden) $("file").focus();
    $("unlock").hidden = true;
    if (JSON.stringify(found) === JSON.stringify(models)) return;
    models = found;
  } catch (error) {
    if (models.length && error.status !== 401) return;
    if (error.status === 503) setTimeout(listModels, 1000);
    return clear(error.message);
  }
  $("model").replaceChildren(...models.map(({ name }) => new Option(name, name, false, name === before)));
  describeModel();
  if (!before) classifyIfReady();
}

const chosenModel = () => models[$("model").selectedIndex];

function describeModel() {
  const { name, backbone, method, classes, accuracy, ece } = chosenModel();
  const measured = accuracy === null ? "" : `. Held out: ${percent(accuracy)} right, ECE ${percent(ece)}`;
  $("about").textContent = classes ? `${method} on ${backbone}${measured}` : `${backbone}, with no adapter`;
  $("classes").value = typed.get(name) ?? typed.get("") ?? "";
  typed.delete("");
  typed.set(name, $("classes").value);
  $("classes").placeholder = classes ? `${classes.slice(0, 2).join(", ")}, …` : "cat, dog, bird";
  $("how").textContent = classes
    ? `Leave empty for the adapter's own ${classes.length}.`
    : "Two or more, between commas or on lines.";
}

function choose(file) {
  if (!file) return;
  image = file;
  $("file-name").textContent = file.name;
  $("preview").hidden = true; // until it loads: the service reads formats that browsers cannot show
  URL.revokeObjectURL($("preview").src);
  $("preview").src = URL.createObjectURL(file);
  classifyIfReady();
  if (!ready()) $("classes").focus();
}

function clear(message = "") {
  pending.abort();
  $("answer").ariaBusy = false;
  $("error").textContent = message;
  $("empty").hidden = Boolean(message);
  $("result").hidden = true;
  for (const id of ["verdict", "decision", "notes"]) $(id).replaceChildren();
}

const ready = () => image && chosenModel() && (chosenModel().classes || $("classes").value.trim());
const classifyIfReady = () => (ready() ? classify() : clear());

async function classify() {
  if (!image) return clear("There is no image yet. Drop, paste or choose one.");
  const fields = Object.entries({ model: $("model").value, classes: $("classes").value.trim() }).filter(
    ([, value]) => value,
  );
  const body = new FormData();
  for (const field of [["image", image], ["explain", "true"], ...fields]) body.append(...field);
  pending.abort();
  const { signal } = (pending = new AbortController());
  $("answer").ariaBusy = true;
  try {
    const reply = await call("classify", { method: "POST", body, signal });
    if (signal.aborted) return;
    show(reply, curl(fields));
  } catch (error) {
    if (signal.aborted) return;
    clear(error.message);
  }
  if ($("unlock").hidden) $("answer").scrollIntoView({ block: "nearest" }); // on a phone it lies below the form
}

function curl(fields) {
  const word = (text) => (/^[\w@=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  // -F gives , ; " and a leading < or @ a meaning of their own, so only the file goes through it.
  const file = /^\w[\w.-]*$/.test(image.name) ? image.name : `"./${image.name.replace(/["\\]/g, "\\$&")}"`;
  return [
    `curl ${word(address("classify"))}`,
    ...(key ? ['-H "Authorization: Bearer $CALCLIP_API_KEY"'] : []),
    [`-F ${word(`image=@${file}`)}`, ...fields.map((field) => `--form-string ${word(field.join("="))}`)].join(" "),
  ].join(" \\\n  ");
}

function notes(reply) {
  const found = [element("li", `${reply.model} ${reply.version}`)];
  const add = (...note) => found.push(element("li", ...note));
  if (reply.calibration === "zero-shot") add("No adapter, so the three columns agree");
  else add(reply.calibration);
  if (!reply.fitted) add("Confidence not fitted on labelled data");
  if (reply.decision) {
    add(`At most ${percent(reply.max_error)} of decisions wrong (${reply.certified ? "certified" : "an estimate"})`);
  }
  const set = reply.prediction_set;
  if (set) add(`Prediction set: ${set.length > FIRST_ROWS ? `${set.length} classes` : set.join(", ")}`);
  if (reply.unfamiliar) add("Unlike the images that this adapter learned from", "warning");
  return found;
}

function show(reply, command) {
  clear();
  const columns = [reply.zero_shot, reply.raw, reply].map(({ label, probabilities }) => ({
    best: label,
    shares: new Map(probabilities.map((entry) => [entry.label, entry.probability])),
  }));
  let labelled = false;

  async function sendFeedback(label, button) {
    if (labelled || $("answer").ariaBusy === "true") return;
    labelled = true; // only a prediction's first label counts
    let outcome = `Feedback sent: ${label === NONE ? "the image is of none of these" : `the true class is ${label}`}.`;
    try {
      const headers = { "Content-Type": "application/json" };
      await call("feedback", { method: "POST", headers, body: JSON.stringify({ id: reply.id, label }) });
    } catch (error) {
      [labelled, outcome] = [false, `Feedback was not sent. ${error.message}`];
    }
    if (!button.isConnected) return; // another result has taken its place
    $("feedback").textContent = outcome;
    if (!labelled) return;
    button.ariaPressed = true;
    for (const other of $("result").querySelectorAll("th button")) other.ariaDisabled = true;
  }

  // Each of a row's cells is a share with whether it is its column's largest, or else null.
  function row(label, text, cells) {
    const made = $("row").content.firstElementChild.cloneNode(true);
    const button = made.querySelector("button");
    button.textContent = text;
    button.onclick = () => sendFeedback(label, button);
    if (labelled) button.ariaDisabled = true;
    made.querySelectorAll("td").forEach((cell, index) => {
      if (!cells[index]) return cell.replaceChildren();
      const { share, best } = cells[index];
      cell.firstChild.textContent = percent(share);
      cell.style.setProperty("--share", `${100 * share}%`);
      cell.classList.toggle("best", best);
    });
    return made;
  }

  const cellsOf = (label) => columns.map(({ best, shares }) => ({ share: shares.get(label), best: label === best }));
  const classRow = (label) => row(label, label, cellsOf(label));
  const none = reply.none_of_these === null ? null : { share: reply.none_of_these, best: reply.none_of_these > 0.5 };
  $("none").replaceChildren(row(NONE, NONE_IN_WORDS, [null, null, none]));

  const labels = reply.probabilities.map(({ label }) => label);
  const first = new Set([...labels.slice(0, FIRST_ROWS), ...columns.map(({ best }) => best)]);
  $("rows").replaceChildren(...[...first].map(classRow));
  $("more").hidden = first.size === labels.length;
  $("more").textContent = `Show all ${labels.length}`;
  $("more").onclick = () => {
    const rest = labels.filter((label) => !first.has(label)).map(classRow);
    $("rows").append(...rest);
    rest[0].querySelector("button").focus();
    $("more").hidden = true;
  };
  const [answer, chance] =
    reply.decision === "reject" ? [NONE_IN_WORDS, reply.none_of_these] : [reply.label, reply.confidence];
  $("verdict").append(element("bdi", answer), " ", element("b", percent(chance)));
  if (reply.decision) {
    const [name, meaning] = DECISIONS[reply.decision];
    $("decision").append(element("b", name, reply.decision), ` ${meaning}`);
  }
  $("notes").append(...notes(reply));
  $("feedback").textContent = `Click the true class, or “${NONE_IN_WORDS}”, to send feedback.`;
  $("curl").textContent = command;
  $("copy").textContent = "Copy curl";
  [$("empty").hidden, $("result").hidden] = [true, false];
}

$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  key = $("key").value.trim();
  clear();
  await listModels();
};
$("question").onsubmit = (event) => {
  event.preventDefault();
  classify();
};
$("model").onchange = () => {
  describeModel();
  classifyIfReady();
};
$("classes").oninput = () => typed.set($("model").value, $("classes").value);
$("classes").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  classify();
};
$("file").onchange = () => {
  choose($("file").files[0]);
  $("file").value = ""; // or the same file could not be chosen again
};
$("preview").onload = () => ($("preview").hidden = false);
$("copy").onclick = () => {
  getSelection().selectAllChildren($("curl"));
  // navigator.clipboard is missing from a page served over plain HTTP to another machine.
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
};

document.addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Spreadsheet cells are copied both as text and as a picture.
  if (!files.length || (event.target === $("classes") && types.includes("text/plain"))) return;
  event.preventDefault();
  choose(files[0]);
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") choose(event.dataTransfer.files[0]);
  });
}
window.addEventListener("focus", () => $("unlock").hidden && listModels()); // adapters come and go
listModels();
