// The page answers each status with the state of its controls. So when it is hidden, frozen or cut
// off, the answers stop, and the arm holds.

const TITLES = {
  idle: ["Holding", "Move a control to drive, or hand over to the policy."],
  teleop: ["Operator in control", "Let go, and the arm holds."],
  autonomy: ["Policy in control", "Move any control to take over."],
  waiting: ["The policy asks for help", ""],
  stopped: ["Stopped", ""],
};
const PAD_BUTTONS = { 1: "stop", 2: "hold", 3: "hand_over", 6: "open", 7: "close" };
const PAD_HELP = "Gamepad: left stick moves; right stick lifts and turns; D-pad tilts; " +
  "triggers open and close; Y hands over; X holds; B stops.";
const DEAD_ZONE = 0.15;
const SILENT_MS = 1500;
const SVG = "http://www.w3.org/2000/svg";

const byId = (id) => document.getElementById(id);
const held = new Set();
const views = new Map();
let socket, hello, status, heardAt = 0, fast = false, padPressed = new Set();

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// ---- The link

function connect() {
  status = undefined;
  socket = new WebSocket(`ws://${location.host}/session`);
  socket.onopen = () => socket.send(location.hash.slice(1));
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.hello) return build(message.hello);
    const first = !status;
    [status, heardAt] = [message, performance.now()];
    if (first) send({ seat: "take" });
    show();
    steer();
  };
  socket.onclose = ({ reason }) => {
    showOffline(reason || "The arm holds. Trying again.");
    if (!reason) setTimeout(connect, 1000);
  };
}

function send(message) {
  if (socket.readyState === WebSocket.OPEN && hello) socket.send(JSON.stringify({ seen: status?.time ?? 0, ...message }));
}

// ---- The controls

function steer() {
  if (document.hidden || !hello) return;
  const speed = fast ? 1 : hello.gentle;
  const pad = readGamepad();
  const axes = hello.axes.map(([, on, off], index) => speed * (held.has(on) - held.has(off)) || pad[index]);
  send({ axes });
}

function readGamepad() {
  const pad = [...(navigator.getGamepads?.() ?? [])].find((each) => each?.mapping === "standard");
  setText("gamepad", pad ? PAD_HELP : "To use a gamepad, press one of its buttons.");
  if (!pad) return [0, 0, 0, 0, 0, 0];
  const down = (index) => Boolean(pad.buttons[index]?.pressed);
  const pressed = new Set(Object.keys(PAD_BUTTONS).filter(down));
  for (const index of pressed) if (!padPressed.has(index)) send({ press: PAD_BUTTONS[index] });
  padPressed = pressed;
  // Squared, for fine moves near the middle.
  const stick = (index) => {
    const past = Math.min(Math.max(Math.abs(pad.axes[index]) - DEAD_ZONE, 0) / (1 - DEAD_ZONE), 1);
    return -Math.sign(pad.axes[index]) * past ** 2;
  };
  return [stick(1), stick(0), stick(3), (down(14) - down(15)) / 2, (down(12) - down(13)) / 2, stick(2)];
}

// By its place on the keyboard, so that the layout and Shift change nothing.
function keyOf(event) {
  return event.code === "Space" ? " " : event.code.replace(/^(Key|Digit)/, "").toLowerCase();
}

function onKey(event) {
  const key = keyOf(event), down = event.type === "keydown";
  fast = event.shiftKey;
  if (down && event.key === "Escape") return send({ press: "stop" });
  if (event.ctrlKey || event.metaKey || event.altKey) return letGo(); // a shortcut can swallow a release
  if (!hello || (down && event.target.matches("input"))) return;
  if (key in hello.keys) {
    event.preventDefault();
    if (down && !event.repeat) send({ press: hello.keys[key] });
  }
  if (event.repeat) return;
  held[down ? "add" : "delete"](key);
  showKeys();
  steer();
}

function letGo() {
  held.clear();
  showKeys();
  steer();
}

addEventListener("keydown", onKey);
addEventListener("keyup", onKey);
addEventListener("blur", letGo);
addEventListener("contextmenu", letGo);
addEventListener("hashchange", () => location.reload());
document.addEventListener("visibilitychange", () => {
  if (document.hidden) send({ press: "away" });
  heardAt = performance.now();
  letGo();
});
for (const button of document.querySelectorAll("[data-press]")) {
  button.addEventListener("click", () => {
    send({ press: button.dataset.press });
    button.blur();
  });
}
byId("stop").addEventListener("pointerdown", () => send({ press: "stop" }));
byId("seat").addEventListener("click", ({ target }) => {
  send({ seat: status.seat === "yours" ? "leave" : "take" });
  target.blur();
});
byId("instruction").addEventListener("focus", letGo);
byId("instruction").addEventListener("change", ({ target }) => send({ instruction: target.value }));
byId("task").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("instruction").blur();
});
setInterval(() => {
  if (status && !document.hidden && performance.now() - heardAt > SILENT_MS) showOffline("The arm holds.");
}, 250);

// ---- The display

function build(message) {
  hello = message;
  setText("rig", `${hello.robot}, ${hello.kind}`);
  byId("new_scene").hidden = hello.kind !== "simulated";
  views.clear();
  byId("cameras").replaceChildren(...Object.entries(hello.cameras).map(([name, size]) => buildView(name, ...size)));

  const cap = (key) => Object.assign(element("kbd", {}, key), { key });
  const row = (keys, name) => element("div", {}, element("dt", {}, ...keys.map(cap)), element("dd", {}, name));
  const keyFor = (press) => Object.keys(hello.keys).find((key) => hello.keys[key] === press);
  const rows = hello.axes.map(([name, on, off]) => row([on, off], name));
  document.querySelector("#keys dl").replaceChildren(...rows, row([keyFor("close"), keyFor("open")], "close / open"));
  for (const button of document.querySelectorAll("aside [data-press]")) {
    const key = keyFor(button.dataset.press);
    if (key && !button.querySelector("kbd")) button.append(cap(key));
  }
}

function buildView(name, width, height) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const marks = Object.fromEntries(["planned", "imagined", "target", "object"].map((kind) => {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(kind);
    return [kind, path];
  }));
  const image = element("img", { alt: `The ${name} camera` }), caption = element("figcaption", {}, name);
  const figure = element("figure", {}, image, svg, caption);
  figure.style.aspectRatio = `${width} / ${height}`;
  views.set(name, { figure, image, caption, marks, width, height });
  return figure;
}

function showView(name, { picture, age_ms, points, planned = [], imagined = [] }) {
  const { figure, image, caption, marks, width, height } = views.get(name);
  const at = ([u, v]) => `${((u + 1) * width) / 2} ${((v + 1) * height) / 2}`;
  const line = (path) => (path.length ? `M${path.map(at).join("L")}` : "");
  const [object, target] = points, r = 2.5 + width / 50, stale = age_ms > 500;
  if (!image.src.endsWith(picture)) image.src = `data:image/jpeg;base64,${picture}`;
  figure.classList.toggle("stale", stale);
  caption.textContent = stale ? `${name}: no new frames` : name;
  marks.planned.setAttribute("d", line(planned));
  marks.imagined.setAttribute("d", line(imagined));
  marks.object.setAttribute("d", object ? `M${at(object)}m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0` : "");
  marks.target.setAttribute("d", target ? `M${at(target)}m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z` : "");
}

function show() {
  const [title, hint] = TITLES[status.control], mine = status.seat === "yours";
  document.body.dataset.control = status.control;
  document.title = `${title} - vla teleop`;
  setText("control", title);
  setText("reason", status.reason.replace(/^(\w+):/, (name) => name.replaceAll("_", " ")) || (mine ? hint : "You are watching."));
  setText("notice", status.notice);
  byId("notice").hidden = !status.notice;
  setText("refusal", status.refusal && status.control !== "autonomy" ? `The policy would refuse: ${status.refusal}` : "");
  if (document.activeElement !== byId("instruction")) byId("instruction").value = status.instruction;
  setText("seat_text", { yours: "you have it", taken: "taken; you can still stop the arm", free: "free" }[status.seat]);
  setText("seat", mine ? "Give up the seat" : "Take the seat");
  for (const [name, view] of Object.entries(status.cameras)) showView(name, view);
  showButtons(mine);
  showGauges();
  showJob(status.job);
}

function showJob(job) {
  byId("job").hidden = !(job?.request || job?.ending);
  if (byId("job").hidden) return;
  setText("job_request", job.request ?? "");
  setText("job_understood", job.understood.map((step) => `Understood: ${step}.`).join(" "));
  setText("job_ending", job.ending ?? "");
  setText("question", job.question ?? "");
  byId("asking").hidden = !job.question;
  byId("job_steps").replaceChildren(...job.steps.map(({ intent, action, observation, success }) =>
    element("li", { className: success ? "" : "failed" }, intent, element("p", {}, `${action}; ${observation}`))));
}

function showButtons(mine) {
  const { recorder, control, clutch } = status, open = ["recording", "unsaved"].includes(recorder?.state);
  const usable = {
    rearm: true, yes: true, no: true, record: recorder?.state === "ready", success: open, keep: open, discard: open,
    hand_over: hello.policy && !["stopped", "autonomy"].includes(control),
  };
  for (const button of document.querySelectorAll("[data-press]:not(#stop)")) {
    button.disabled = !(mine && (usable[button.dataset.press] ?? control !== "stopped"));
  }
  byId("rearm").hidden = control !== "stopped";
  byId("clutch").hidden = clutch === null;
  byId("clutch").setAttribute("aria-pressed", Boolean(clutch));
  byId("instruction").disabled = !mine || recorder?.state === "recording";
  byId("seat").disabled = status.seat === "taken";
  const now = recorder && {
    ready: "", saving: "saving; ", unsaved: "not saved; ",
    recording: `● ${recorder.seconds.toFixed(1)} s; `,
  }[recorder.state];
  setText("recording", recorder ? `${now}${recorder.episodes} saved` : "start with --record FOLDER");
  byId("recording").className = recorder?.state ?? "";
}

function showGauges() {
  const { risk, gripper, limits, control } = status, ms = (value) => (value === null ? "-" : Math.round(value));
  const judged = risk !== null && control === "autonomy";
  byId("risk").value = judged ? risk : 0;
  setText("risk_text", judged ? risk.toFixed(2) : control === "autonomy" ? "no monitor" : "-");
  byId("gripper").value = gripper;
  setText("gripper_text", `${Math.round(100 * gripper)}% open`);
  const chips = Object.entries(limits).map(([name, blocking]) =>
    element("span", { className: blocking ? "blocking" : "" }, name.replaceAll("_", " ")));
  byId("limits").replaceChildren(...(chips.length ? chips : ["limiting nothing"]));
  const oldest = Math.max(0, ...Object.values(status.cameras).map((view) => view.age_ms));
  setText("latency", `link ${ms(status.link_ms)}, camera ${ms(oldest)}, policy ${ms(status.policy_ms)} ms`);
}

function showKeys() {
  for (const cap of document.querySelectorAll("kbd")) cap.classList.toggle("down", held.has(cap.key));
}

function showOffline(reason) {
  document.body.dataset.control = "offline";
  document.title = "Not connected - vla teleop";
  setText("control", "Not connected");
  setText("reason", reason);
}

connect();
