// A client of the Vosk protocol. A token comes after the address's "#", which no server or proxy is sent.
import { transcribe } from "./upload.js";

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));
const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token") ?? "";
const RECENT_REPLIES = 50;
const BEHIND_MS = 2000; // a reply that waits for the final text may take half of that
let models = [];
let stop = null;
let lines = [];

const chosen = () => models[page.model.selectedIndex];

function say(message, isProblem = false) {
  page.status.textContent = message;
  page.status.classList.toggle("problem", isProblem);
}

function setState(state) {
  page.button.textContent = state === "live" ? "Stop" : "Start";
  page.button.classList.toggle("live", state === "live");
  page.button.disabled = state === "busy";
  page.model.disabled = page.language.disabled = state !== "ready";
  page.choose.disabled = state !== "ready" || chosen().task === "kws";
}

function describeModel() {
  page.chunk.textContent = `${chosen().chunk_ms} ms`;
  page.lookahead.textContent = `${chosen().lookahead_ms} ms`;
  const names = new Intl.DisplayNames("en", { type: "language" });
  const languages = chosen().languages.map((code) => new Option(names.of(code), code));
  languages.sort((a, b) => a.text.localeCompare(b.text));
  page.language.replaceChildren(new Option("Default", ""), ...languages);
  page.languages.hidden = languages.length < 2;
  setState("ready");
  invite();
}

function invite() {
  say(`Press Start, and ${chosen().task === "kws" ? `say: ${chosen().keywords.join(", ")}` : "speak"}.`);
}

function clearText() {
  lines = [];
  page.finals.replaceChildren();
  page.partial.textContent = "";
  page.copy.disabled = page.download.disabled = true;
}

function addLine(text, startS) {
  const line = page.finals.appendChild(document.createElement("p"));
  if (startS !== undefined) line.appendChild(document.createElement("time")).append(`${startS.toFixed(1)} s`);
  line.append(text);
  lines.push(text);
  page.copy.disabled = page.download.disabled = false;
  page.text.scrollTop = page.text.scrollHeight;
}

function show(reply) {
  page.partial.textContent = reply.partial ?? "";
  if (reply.text) {
    const [first] = reply.result;
    addLine(reply.text + (chosen().task === "kws" ? ` (score ${first.conf.toFixed(2)})` : ""), first.start);
  }
  if (reply.partial) page.text.scrollTop = page.text.scrollHeight;
}

function warnIfBehind(oldestSentAt) {
  const waitedMs = performance.now() - oldestSentAt;
  page.behind.hidden = !(waitedMs > BEHIND_MS);
  const text = `The server is ${Math.round(waitedMs / 1000)} s behind. It is too busy, or too slow for this model.`;
  if (!page.behind.hidden && page.behind.textContent !== text) page.behind.textContent = text;
}

function stream(microphone, context) {
  const query = new URLSearchParams({ model: chosen().name, ...(token && { token }) });
  const socket = new WebSocket(new URL(`?${query}`, location.href).href.replace(/^http/, "ws"));
  const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
  const sentAt = [];
  const delays = [];
  let problem = "The server did not take the stream. It may be full, or need --allow-origin for this address.";

  socket.onopen = () => {
    problem = "The connection was lost.";
    socket.send(JSON.stringify({ config: { sample_rate: context.sampleRate, language: page.language.value, plain: false } }));
    capture.port.onmessage = ({ data }) => {
      page.level.value = Math.sqrt(data.reduce((peak, sample) => Math.max(peak, sample), 0) / 32767);
      sentAt.push(performance.now());
      socket.send(data);
      warnIfBehind(sentAt[0]);
    };
    context.createMediaStreamSource(microphone).connect(capture).connect(context.destination);
    stop = () => {
      capture.port.onmessage = null;
      setState("busy");
      socket.send('{"eof" : 1}');
    };
    clearText();
    setState("live");
    say(chosen().task === "kws" ? `Listening for: ${chosen().keywords.join(", ")}` : "Listening…");
  };
  socket.onmessage = ({ data }) => {
    const reply = JSON.parse(data);
    if (reply.error) {
      problem = `The server says: ${reply.error}.`;
      return;
    }
    show(reply);
    if (sentAt.length) {
      delays.push(performance.now() - sentAt.shift());
      delays.splice(0, delays.length - RECENT_REPLIES);
      page.delay.textContent = `${Math.round(delays.reduce((a, b) => a + b) / delays.length)} ms`;
    }
  };
  socket.onclose = ({ code }) => {
    release(microphone, context);
    code === 1000 ? invite() : say(code === 1001 ? "The server has stopped." : problem, true);
  };
}

function release(microphone, context) {
  microphone?.getTracks().forEach((track) => track.stop());
  context?.close();
  stop = null;
  page.level.value = 0;
  page.behind.hidden = true;
  setState("ready");
}

async function start() {
  let microphone, context;
  setState("busy");
  try {
    if (!isSecureContext) throw new Error("browsers give it only to localhost and to HTTPS pages");
    context = new AudioContext();
    const unprocessed = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    microphone = await navigator.mediaDevices.getUserMedia({ audio: unprocessed });
    await context.audioWorklet.addModule("capture.js");
    stream(microphone, context);
  } catch (error) {
    release(microphone, context);
    say(`Cannot use the microphone: ${error.message}.`, true);
  }
}

async function transcribeFile(file) {
  if (!file || page.choose.disabled) return;
  const stopping = new AbortController();
  const fields = { model: chosen().name, language: page.language.value };
  stop = () => stopping.abort();
  clearText();
  setState("live");
  say(`Transcribing ${file.name}…`);
  try {
    for await (const { delta, warnings = [] } of transcribe(file, fields, token, stopping.signal)) {
      if (delta) addLine(delta.trim());
      else say([`${file.name}: ${lines.length ? "done" : "no speech was found"}`, ...warnings].join("; "), warnings.length > 0);
    }
  } catch (error) {
    stopping.signal.aborted ? say("Stopped.") : say(`Cannot transcribe ${file.name}: ${error.message}.`, true);
  }
  page.file.value = "";
  release();
}

page.choose.onclick = () => page.file.click();
page.file.onchange = () => transcribeFile(page.file.files[0]);
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    page.text.classList.toggle("dropping", type === "dragover" && !page.choose.disabled);
    if (type === "drop") transcribeFile(event.dataTransfer.files[0]);
  });
}
page.copy.onclick = async () => {
  try {
    await navigator.clipboard.writeText(lines.join("\n"));
    page.copy.textContent = "Copied";
    setTimeout(() => (page.copy.textContent = "Copy"), 1500);
  } catch {
    say("This browser does not let the page copy; select the text, or download it.", true);
  }
};
page.download.onclick = () => {
  const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: "transcript.txt" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
page.button.onclick = () => (stop ?? start)();
page.model.onchange = describeModel;
onhashchange = () => location.reload();
try {
  const response = await fetch(`models?${new URLSearchParams({ token })}`);
  if (response.status === 401) throw new Error("This server needs its token: add #token=… to the address.");
  if (!response.ok) throw new Error(await response.text());
  models = await response.json();
  page.model.append(...models.map(({ name }) => new Option(name)));
  describeModel();
} catch (error) {
  say(error.message, true);
}
