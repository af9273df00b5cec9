const $ = (id) => document.getElementById(id);
const { version, page, file, sample, trials, texts, completionUrl } = JSON.parse($("data").textContent);
const READING_MS = 1200; // the time to read a trap's instruction, or the feedback on a practice word
const DOUBLE_TAP_MS = 500; // a press this soon after an answer is taken for part of a double tap
// A session is one person's progress through the page. Each is stored under a key of its own that
// begins with this prefix, so that nobody writes over another person's answers.
const STORAGE_PREFIX = `dalt-listening-1-${page}`;
// The names, in lower case, under which crowd platforms put a participant's id in the address.
const ID_PARAMETERS = ["participant", "prolific_pid", "workerid", "participantid"];
const MAX_ID_LENGTH = 200;
const nPractice = trials.filter((trial) => "spoken" in trial).length;
const wordButtons = [$("left"), $("right")];

const participant = participantInAddress();
let storageKey = `${STORAGE_PREFIX}-${Date.now()}`;
// `plays` counts how often the current trial was played, so that a reload counts as a replay.
let session = { participant, begun: new Date().toISOString(), choices: [], plays: 0, finished: null };
let audioContext;
let playing = []; // the audio nodes of the sound that is being played
let soundNumber = 0; // counts the sounds, so that a sound which was cut off triggers nothing later
let trialStart;

function participantInAddress() {
  const given = new Map([...new URLSearchParams(location.search)].map(([name, id]) => [name.toLowerCase(), id.trim()]));
  // A value with braces is a placeholder that the platform has not filled in, and nobody's id.
  const id = ID_PARAMETERS.map((name) => given.get(name)).find((id) => id && !/[{}]/.test(id));
  return [...(id ?? "")].slice(0, MAX_ID_LENGTH).join("");
}

function fill(text, values) {
  return text.replace(/\{(\w+)\}/g, (placeholder, name) => values[name] ?? placeholder);
}

function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = false;
}

// A disabled button would lose the keyboard's focus, so buttons are only marked as disabled.
const setEnabled = (button, isEnabled) => button.setAttribute("aria-disabled", !isEnabled);
const isEnabled = (button) => button.getAttribute("aria-disabled") !== "true";

// Show one section of the page, and move the focus to its heading.
function show(name) {
  if (!$(name).hidden) return;
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  $("participant").textContent = session.participant && fill(texts.participant, { id: session.participant });
  const heading = $(name).querySelector("h1");
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
  scrollTo(0, 0);
}

// ---- Keeping the answers in the browser ----

function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    complain(texts.no_storage);
  }
}

function keep() {
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(session)));
}

// The stored sessions of this page that may be this person's, as pairs of a key and a session.
function storedSessions() {
  const entries = withStorage((storage) =>
    Object.keys(storage)
      .filter((key) => key.startsWith(STORAGE_PREFIX))
      .sort()
      .map((key) => [key, JSON.parse(storage.getItem(key))]),
  );
  const isAnothers = (stored) => participant && stored.participant && stored.participant !== participant;
  return (entries ?? []).filter(([, stored]) => stored.choices.length && !isAnothers(stored));
}

function offerSession(key, stored) {
  const panel = $("session").content.cloneNode(true);
  const time = new Date(stored.begun).toLocaleString([], { dateStyle: "long", timeStyle: "short" });
  panel.querySelector("p").textContent = [
    stored.begun ? fill(texts.begun, { time }) : texts.begun_earlier,
    fill(texts.answered, { done: Math.max(stored.choices.length - nPractice, 0), total: trials.length - nPractice }),
    stored.participant ? fill(texts.participant, { id: stored.participant }) : "",
  ].join(" ");
  panel.querySelector("button").onclick = () => {
    storageKey = key;
    // Another tab may have added answers since the list was shown, so read the session again.
    session = withStorage((storage) => JSON.parse(storage.getItem(key))) ?? stored;
    // The participant is fixed once the answers are complete, since they may have been sent.
    session.participant ||= session.finished ? "" : participant;
    if (session.finished) showEnd();
    else ask();
  };
  $("sessions").append(panel);
}

// ---- Sound ----

function stopSound() {
  for (const node of playing) node.stop();
  playing = [];
  return ++soundNumber;
}

// Play a recording, and call `whenHeard` after `seconds` of it, or at its end if that comes first.
// One audio context stays open throughout, since wireless headphones swallow a new stream's start.
async function play(audio, seconds, whenHeard) {
  const thisSound = stopSound();
  try {
    // On an iPhone, this lets the sound through even when the ring switch is set to silent.
    if (navigator.audioSession) navigator.audioSession.type = "playback";
    audioContext ??= new AudioContext();
    audioContext.resume();
    const bytes = Uint8Array.from(atob(audio), (character) => character.charCodeAt(0));
    const buffer = await audioContext.decodeAudioData(bytes.buffer);
    if (thisSound !== soundNumber) return;
    // A silent node is the timer: unlike setTimeout, it runs only while sound is really played.
    const timer = new ConstantSourceNode(audioContext, { offset: 0 });
    playing = [new AudioBufferSourceNode(audioContext, { buffer }), timer];
    for (const node of playing) {
      node.onended = () => thisSound === soundNumber && whenHeard();
      node.connect(audioContext.destination);
      node.start();
    }
    timer.stop(audioContext.currentTime + Math.min(seconds, buffer.duration));
  } catch {
    complain(texts.no_sound);
  }
}

// ---- The trials ----

function allowAnswer(isAllowed) {
  for (const button of wordButtons) setEnabled(button, isAllowed);
  if (isAllowed && $("prompt").textContent === texts.too_early) $("prompt").textContent = texts.question;
}

function playTrial() {
  const trial = trials[session.choices.length];
  session.plays += 1;
  keep();
  play(trial.audio, trial.answerAfter, () => allowAnswer(true));
}

function ask() {
  const index = session.choices.length;
  const trial = trials[index];
  const isTrap = "choose" in trial;
  const isPractice = index < nPractice;
  const done = isPractice ? index : index - nPractice;
  const total = isPractice ? nPractice : trials.length - nPractice;
  Object.assign(document.querySelector("progress"), { max: total, value: done });
  $("count").textContent = `${isPractice ? texts.practice : ""} ${done + 1} / ${total}`;
  $("prompt").textContent = isTrap ? fill(texts.trap, { word: trial.choose }) : texts.question;
  $("prompt").className = isTrap ? "warning" : "";
  wordButtons.forEach((button, side) => (button.textContent = trial.words[side]));
  setEnabled($("replay"), !isTrap);
  allowAnswer(false);
  show("trial");
  trialStart = performance.now();
  if (isTrap) setTimeout(allowAnswer, READING_MS, true);
  else playTrial();
}

function choose(side) {
  const elapsedMs = performance.now() - trialStart;
  if (isEnabled(wordButtons[side])) answer(side, Math.round(elapsedMs) / 1000);
  else if (isEnabled($("replay")) && elapsedMs > DOUBLE_TAP_MS) $("prompt").textContent = texts.too_early;
}

function answer(side, seconds) {
  const trial = trials[session.choices.length];
  const word = trial.words[side];
  stopSound();
  allowAnswer(false);
  setEnabled($("replay"), false);
  session.choices.push({ word, replays: Math.max(session.plays - 1, 0), seconds });
  session.plays = 0;
  if (session.choices.length === trials.length) session.finished = new Date().toISOString();
  keep();
  if (session.finished) {
    setTimeout(showEnd, DOUBLE_TAP_MS);
  } else if ("spoken" in trial) {
    $("prompt").textContent = word === trial.spoken ? texts.right : fill(texts.wrong, { word: trial.spoken });
    setTimeout(session.choices.length === nPractice ? () => show("ready") : ask, READING_MS);
  } else {
    ask();
  }
}

function onKey(event) {
  if ($("trial").hidden || event.altKey || event.ctrlKey || event.metaKey) return;
  const button = { ArrowLeft: $("left"), ArrowRight: $("right"), " ": $("replay") }[event.key];
  // The space bar must not also press the button that has the focus, nor a held Enter repeat it.
  if (button || (event.key === "Enter" && event.repeat)) event.preventDefault();
  if (event.type === "keydown" && !event.repeat) button?.click();
}

// ---- Returning the answers ----

function response() {
  const { participant, finished, choices } = session;
  return { format: "dalt-listening-response", version, page, participant, finished, choices };
}

function showEnd() {
  $("code").value = answerCode(response(), trials);
  if (completionUrl) $("completion-link").href = fill(completionUrl, { answers: $("code").value });
  show("end");
}

// Leaving the study and erasing the answers are offered only once the answers are out of the page.
function afterSaving() {
  $("after-saving").hidden = false;
}

function saveFile() {
  const content = new Blob([JSON.stringify(response(), null, 1)], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: file }).click();
  $("saved").textContent = fill(texts.saved, { file });
  afterSaving();
}

function confirmCopy() {
  $("copied").textContent = texts.copied;
  afterSaving();
}

async function copyCode() {
  try {
    await navigator.clipboard.writeText($("code").value);
    confirmCopy();
  } catch {
    // A page that is served without HTTPS, or in a frame, may only copy what is selected.
    $("code").focus();
    $("code").select();
    if (!document.execCommand("copy")) $("copied").textContent = texts.copy_by_hand;
  }
}

function erase() {
  if (!confirm(texts.restart_sure)) return;
  withStorage((storage) => storage.removeItem(storageKey));
  location.reload();
}

// ---- Wiring ----

$("agree").onclick = () => show("volume");
$("sample").onclick = () => play(sample, Infinity, () => ($("heard").disabled = false));
$("heard").onclick = () => {
  stopSound();
  show("instructions");
};
for (const button of document.querySelectorAll(".begin")) button.onclick = ask;
$("anew").onclick = () => show("consent");
wordButtons.forEach((button, side) => (button.onclick = () => choose(side)));
$("replay").onclick = () => isEnabled($("replay")) && playTrial();
$("save").onclick = saveFile;
$("copy").onclick = copyCode;
$("code").onfocus = $("code").onclick = () => $("code").select();
$("code").oncopy = confirmCopy;
$("erase").onclick = erase;
addEventListener("keydown", onKey);
addEventListener("keyup", onKey);
// If another tab goes on with this session, reload, so as not to write over its answers.
addEventListener("storage", (event) => event.key === storageKey && location.reload());

function start() {
  const earlier = storedSessions();
  for (const [key, stored] of earlier) offerSession(key, stored);
  show(earlier.length ? "back" : "consent");
}

// If a page that was opened from a file reads localStorage while it loads, Chromium sometimes shows
// it as empty until the next reload. So the stored answers are read only after the first frame.
requestAnimationFrame(() => setTimeout(start, 100));
