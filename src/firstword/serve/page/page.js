// A client of the Vosk protocol. A token comes after the address's "#", which no server or proxy is sent.
const ids = ["button", "model", "level", "status", "text", "finals", "partial", "delay", "chunk", "lookahead"];
const page = Object.fromEntries(ids.map((id) => [id, document.getElementById(id)]));
const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token") ?? "";
const RECENT_REPLIES = 50;
let models = [];
let stop = null;

const chosen = () => models[page.model.selectedIndex];

function say(message, isProblem = false) {
  page.status.textContent = message;
  page.status.classList.toggle("problem", isProblem);
}

function setState(state) {
  page.button.textContent = state === "live" ? "Stop" : "Start";
  page.button.classList.toggle("live", state === "live");
  page.button.disabled = state === "busy";
  page.model.disabled = state !== "ready";
}

function describeModel() {
  page.chunk.textContent = `${chosen().chunk_ms} ms`;
  page.lookahead.textContent = `${chosen().lookahead_ms} ms`;
  say(`Press Start, and ${chosen().task === "kws" ? `say: ${chosen().keywords.join(", ")}` : "speak"}.`);
}

function show(reply) {
  page.partial.textContent = reply.partial ?? "";
  if (reply.text) {
    const [first] = reply.result;
    const time = Object.assign(document.createElement("time"), { textContent: `${first.start.toFixed(1)} s` });
    const score = chosen().task === "kws" ? ` (score ${first.conf.toFixed(2)})` : "";
    page.finals.appendChild(document.createElement("p")).append(time, reply.text + score);
  }
  if (reply.text || reply.partial) page.text.scrollTop = page.text.scrollHeight;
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
    socket.send(JSON.stringify({ config: { sample_rate: context.sampleRate } }));
    capture.port.onmessage = ({ data }) => {
      page.level.value = Math.sqrt(data.reduce((peak, sample) => Math.max(peak, sample), 0) / 32767);
      sentAt.push(performance.now());
      socket.send(data);
    };
    context.createMediaStreamSource(microphone).connect(capture).connect(context.destination);
    stop = () => {
      capture.port.onmessage = null;
      setState("busy");
      socket.send('{"eof" : 1}');
    };
    page.finals.replaceChildren();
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
    code === 1000 ? describeModel() : say(code === 1001 ? "The server has stopped." : problem, true);
  };
}

function release(microphone, context) {
  microphone?.getTracks().forEach((track) => track.stop());
  context?.close();
  stop = null;
  page.level.value = 0;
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
  setState("ready");
} catch (error) {
  say(error.message, true);
}
