// The comparison page. One frame number drives all three pictures, so they are always in step. Names and prompts come
// from files, and reach the page only as textContent.
"use strict";

const element = (id) => document.getElementById(id);
const findings = JSON.parse(element("findings").textContent);
const media = JSON.parse(element("media").textContent);
const stage = element("stage");
const canvases = [...stage.querySelectorAll("canvas")];
const lastFrame = findings.num_frames - 1;

const ENDLESS_DECIBELS = 999;
const isIdentical = findings.psnr >= ENDLESS_DECIBELS;

// ---- Words and figures

function decibels(value) {
  if (value === null) return "not compared";
  if (Math.abs(value) >= ENDLESS_DECIBELS) return value > 0 ? "identical" : "A is silent";
  return `${value.toFixed(1)} dB`;
}

function append(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function writeHeader() {
  const { a, b } = findings;
  document.title = `${a.name} and ${b.name}`;
  element("name-a").textContent = a.name;
  element("name-b").textContent = b.name;
  const prompts = a.prompt === b.prompt ? [["Prompt", a.prompt]] : [["A's prompt", a.prompt], ["B's prompt", b.prompt]];
  for (const [whose, prompt] of prompts) if (prompt) append(element("prompts"), "p", `${whose}: ${prompt}`);

  const figures = {
    "Size": `${findings.width}×${findings.height}×${findings.num_frames}`,
    "PSNR": decibels(findings.psnr),
    "SSIM": findings.ssim.toFixed(6),
    "Worst frame": isIdentical ? "none" : `${findings.worst_frame}, at ${decibels(findings.worst_psnr)}`,
    "Loop's seam": decibels(findings.seam_psnr),
    "Sound's SNR": decibels(findings.audio_snr),
  };
  for (const [name, value] of Object.entries(figures)) {
    const group = append(element("summary"), "div");
    append(group, "dt", name);
    append(group, "dd", value);
  }
}

function writeNotes() {
  const note = (text) => append(element("notes"), "li", text);
  const sized = (shrink) => (shrink > 1 ? `at 1/${shrink} size` : "at full size");
  findings.notes.forEach(note);
  if (!media.lossless)
    note(`To keep this page small, its frames are JPEGs ${sized(media.shrink)}. The worst frame, when paused, is ` +
         `lossless and ${sized(media.still_shrink)}. The figures and the difference come from the runs themselves.`);
  if (media.sounds.some((sound) => sound?.cut)) note("This page has only the start of the sound.");
  for (const [letter, run] of lastFrame > 0 ? [["A", findings.a], ["B", findings.b]] : [])
    note(`In ${letter}, from the last frame to the first: ${decibels(run.jump_psnr)}. ` +
         `Across an average step: ${decibels(run.step_psnr)}.`);
}

// ---- The plot under the scrubber, in frames across and from 0 to 1 down

function addPath(kind, path) {
  const line = element("plot").appendChild(document.createElementNS(element("plot").namespaceURI, "path"));
  line.setAttribute("class", kind);
  line.setAttribute("d", path);
  return line;
}

// Returns the cursor.
function drawPlot() {
  const finite = findings.frame_psnr.filter((psnr) => psnr < ENDLESS_DECIBELS);
  const low = Math.floor(Math.min(...finite)), high = Math.floor(Math.max(...finite)) + 1;
  const depth = (psnr) => (psnr < ENDLESS_DECIBELS ? (high - psnr) / (high - low) : 0);
  element("plot").setAttribute("viewBox", `0 -0.1 ${Math.max(lastFrame, 1)} 1.2`);
  addPath("psnr", "M" + findings.frame_psnr.map((psnr, frame) => `${frame} ${depth(psnr)}`).join("L"));
  if (!isIdentical) addPath("worst", `M${findings.worst_frame} -0.1v1.2`);
  element("scale").textContent = isIdentical
    ? "Every frame is identical. Drag to choose one."
    : `Each frame's PSNR, from ${low} to ${high} dB; higher is closer. Drag to choose a frame.`;
  return addPath("cursor", "M0 -0.1v1.2");
}

const cursor = drawPlot();

// ---- Pictures

let frame = 0;
let playback = null; // while playing: the time at which frame 0 was due
let isDecoding = false;

const wantedPictures = () => (!playback && frame === findings.worst_frame && media.still) || media.frames[frame];

async function decoded(url) {
  const image = new Image();
  image.src = url;
  await image.decode();
  return image;
}

// Pixels that are enlarged stay square, since smoothing would hide a difference.
function chooseSmoothing() {
  for (const canvas of canvases) canvas.classList.toggle("enlarged", canvas.clientWidth >= 2 * canvas.width);
}

function present(shown, images) {
  canvases.forEach((canvas, view) => {
    const { naturalWidth: width, naturalHeight: height } = images[view];
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.getContext("2d").drawImage(images[view], 0, 0);
  });
  chooseSmoothing();
  cursor.setAttribute("transform", `translate(${shown})`);
  element("readout").textContent =
    `Frame ${shown}: ${decibels(findings.frame_psnr[shown])}, SSIM ${findings.frame_ssim[shown].toFixed(6)}`;
}

// Nothing is drawn until all three pictures are ready. A slow machine skips frames, of both runs alike.
async function show(wanted) {
  frame = element("scrubber").value = wanted;
  if (isDecoding) return;
  isDecoding = true;
  try {
    for (let pictures = null; pictures !== wantedPictures(); ) {
      pictures = wantedPictures();
      present(frame, await Promise.all(pictures.map(decoded)));
    }
  } finally {
    isDecoding = false;
  }
}

// ---- Sound

let speaker = null;
let recordings = [];
let voice = null;

function recordingOf({ rate, samples }) {
  const bytes = atob(samples);
  const code = (at) => ((bytes.charCodeAt(at + 1) << 24) >> 16) | bytes.charCodeAt(at); // signed, low byte first
  const recording = speaker.createBuffer(2, bytes.length / 4, rate);
  for (const channel of [0, 1]) {
    const values = recording.getChannelData(channel);
    for (let i = 0; i < values.length; i++) values[i] = code(4 * i + 2 * channel) / 32767;
  }
  return recording;
}

// Not until the first play, since a browser lets only a click or a key start the sound.
function prepareSound() {
  if (speaker || !media.sounds.some(Boolean)) return;
  speaker = new AudioContext();
  recordings = media.sounds.map((sound) => sound && recordingOf(sound));
}

const secondsPlayed = () => (performance.now() - playback.began) / 1000;

// Starts the chosen sound from where the pictures are, or stops it.
function cueSound() {
  voice?.stop();
  voice = null;
  const run = document.querySelector("[name=sound]:checked").value;
  if (!playback || !recordings[run]) return;
  voice = new AudioBufferSourceNode(speaker, { buffer: recordings[run] });
  voice.connect(speaker.destination);
  voice.start(0, secondsPlayed());
}

// ---- Playing

function tick(mine) {
  if (playback !== mine) return;
  const clipSeconds = findings.num_frames / findings.frame_rate;
  const loops = Math.floor(secondsPlayed() / clipSeconds);
  if (loops > 0) {
    playback.began += 1000 * loops * clipSeconds;
    cueSound();
  }
  const due = Math.min(Math.max(Math.floor(secondsPlayed() * findings.frame_rate), 0), lastFrame);
  if (due !== frame) show(due);
  requestAnimationFrame(() => tick(mine));
}

function setPlaying(plays) {
  if (plays) prepareSound(); // before the clock starts, since it takes a moment
  playback = plays ? { began: performance.now() - (1000 * frame) / findings.frame_rate } : null;
  element("play").textContent = plays ? "Pause" : "Play";
  cueSound();
  if (plays) tick(playback);
  else show(frame);
}

function goTo(wanted) {
  frame = (wanted + findings.num_frames) % findings.num_frames;
  setPlaying(false);
}

// ---- Controls

const choice = (name, value) => document.querySelector(`[name=${name}][value="${value}"]`);
const togglePlaying = () => setPlaying(!playback);
const goToWorst = () => goTo(findings.worst_frame);
const flipSeam = () => goTo(frame === lastFrame ? 0 : lastFrame);

function applySettings() {
  const boost = 2 ** element("boost").value;
  stage.dataset.layout = document.querySelector("[name=layout]:checked").value;
  stage.style.setProperty("--wipe", `${element("wipe").value}%`);
  element("window").classList.toggle("actual", element("actual").checked);
  canvases[2].style.filter = `brightness(${boost})`;
  element("gain").textContent = `Difference × ${media.gain * boost}`;
  chooseSmoothing();
}

const KEYS = {
  " ": togglePlaying,
  "arrowleft": () => goTo(frame - 1),
  "arrowright": () => goTo(frame + 1),
  "w": goToWorst,
  "l": flipSeam,
  "1": () => choice("layout", "all").click(),
  "2": () => choice("layout", "wipe").click(),
  "3": () => choice("layout", "difference").click(),
  "z": () => element("actual").click(),
  "a": () => choice("sound", 0).click(),
  "b": () => choice("sound", 1).click(),
  "m": () => choice("sound", "off").click(),
};

// A control that has the focus keeps the keys that it has a use for.
function onKey(event) {
  const key = event.key.toLowerCase();
  const isTaken = key === " " ? event.target.matches("button") : /^arrow/.test(key) && event.target.matches("input");
  if (!KEYS[key] || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[key]();
}

// A button or a choice that was clicked would otherwise keep the space bar or the arrows.
function releaseFocus() {
  setTimeout(() => document.activeElement.type !== "range" && document.activeElement.blur());
}

function start() {
  writeHeader();
  writeNotes();
  stage.style.setProperty("--aspect", findings.width / findings.height);
  stage.style.setProperty("--width", `${findings.width}px`);
  element("scrubber").max = lastFrame;
  element("worst").disabled = isIdentical;
  element("play").disabled = element("seam").disabled = lastFrame === 0;
  media.sounds.forEach((sound, run) => (choice("sound", run).disabled = !sound));
  choice("sound", media.sounds[0] ? 0 : media.sounds[1] ? 1 : "off").checked = true;

  element("play").addEventListener("click", togglePlaying);
  element("worst").addEventListener("click", goToWorst);
  element("seam").addEventListener("click", flipSeam);
  element("scrubber").addEventListener("input", (event) => goTo(Number(event.target.value)));
  element("sounds").addEventListener("change", cueSound);
  for (const id of ["layouts", "wipe", "actual", "boost"]) element(id).addEventListener("input", applySettings);
  document.addEventListener("keydown", onKey);
  document.addEventListener("pointerup", releaseFocus);
  window.addEventListener("resize", chooseSmoothing);
  applySettings();
  goToWorst();
}

start();
