"use strict";
const $ = (id) => document.getElementById(id);
const { page, file, sample, trials, texts } = JSON.parse($("data").textContent);
const PAUSE_MS = 1200; // to read a trap, or what a practice word was
const STORAGE_KEY = `dalt-listening-1-${page}`;
const nPractice = trials.filter((trial) => "spoken" in trial).length;
const sides = [$("left"), $("right")];

// `plays` counts those of the current trial, so that a reload is a replay too.
let state = { choices: [], plays: 0, finished: null };
let context, source, startedAt;
let turn = 0; // whatever an earlier sound still has to do is dropped

function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = false;
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    complain(texts.no_storage);
  }
}

const keep = () => withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(state)));
const fill = (text, name, value) => text.split(`{${name}}`).join(value);
const allowAnswer = (isAllowed) => sides.forEach((side) => (side.disabled = !isAllowed));

function show(name) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  scrollTo(0, 0);
}

function hush() {
  source?.stop();
  source = null;
  return ++turn;
}

// One context stays open throughout: wireless headphones swallow the start of a new stream.
async function play(audio, whenHeard) {
  const own = hush();
  try {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // past a silent switch
    context ??= new AudioContext();
    context.resume();
    const bytes = Uint8Array.from(atob(audio), (character) => character.charCodeAt(0));
    const buffer = await context.decodeAudioData(bytes.buffer);
    if (own !== turn) return;
    source = new AudioBufferSourceNode(context, { buffer });
    source.onended = () => own === turn && whenHeard();
    source.connect(context.destination);
    source.start();
  } catch {
    complain(texts.no_sound);
  }
}

function playTrial() {
  state.plays += 1;
  keep();
  play(trials[state.choices.length].audio, () => allowAnswer(true));
}

function ask() {
  const index = state.choices.length;
  const trial = trials[index];
  const isTrap = "choose" in trial;
  const isPractice = index < nPractice;
  const [done, total] = isPractice ? [index, nPractice] : [index - nPractice, trials.length - nPractice];
  Object.assign(document.querySelector("progress"), { max: total, value: done });
  $("count").textContent = `${isPractice ? texts.practice : ""} ${done + 1} / ${total}`;
  $("prompt").textContent = isTrap ? fill(texts.trap, "word", trial.choose) : texts.question;
  $("prompt").className = isTrap ? "warning" : "";
  sides.forEach((side, i) => (side.textContent = trial.words[i]));
  $("replay").disabled = isTrap;
  allowAnswer(false);
  show("trial");
  startedAt = performance.now();
  if (isTrap) setTimeout(allowAnswer, PAUSE_MS, true);
  else playTrial();
}

function answer(side) {
  const trial = trials[state.choices.length];
  const word = trial.words[side];
  const seconds = Math.round(performance.now() - startedAt) / 1000;
  hush();
  allowAnswer(false);
  $("replay").disabled = true;
  state.choices.push({ word, replays: Math.max(state.plays - 1, 0), seconds });
  state.plays = 0;
  if (state.choices.length === trials.length) state.finished = new Date().toISOString();
  keep();
  if (state.finished) return end();
  if (!("spoken" in trial)) return ask();
  $("prompt").textContent = word === trial.spoken ? texts.right : fill(texts.wrong, "word", trial.spoken);
  setTimeout(state.choices.length === nPractice ? () => show("ready") : ask, PAUSE_MS);
}

function end() {
  const { finished, choices } = state;
  const response = { format: "dalt-listening-response", version: 1, page, finished, choices };
  $("copy").textContent = JSON.stringify(response, null, 1);
  show("end");
}

$("agree").onclick = () => show("volume");
$("sample").onclick = () => play(sample, () => ($("heard").disabled = false));
$("heard").onclick = () => {
  hush();
  show("instructions");
};
for (const button of document.querySelectorAll(".begin")) button.onclick = ask;
sides.forEach((side, i) => (side.onclick = () => answer(i)));
$("replay").onclick = playTrial;
$("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([$("copy").textContent], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: file }).click();
  $("saved").textContent = fill(texts.saved, "file", file);
};
$("restart").onclick = () => {
  if (!confirm(texts.restart_sure)) return;
  withStorage((storage) => storage.removeItem(STORAGE_KEY));
  location.reload();
};
addEventListener("keydown", (event) => {
  const button = { ArrowLeft: sides[0], ArrowRight: sides[1], " ": $("replay") }[event.key];
  if (!button || $("trial").hidden || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  document.activeElement.blur(); // or the space bar would also press the button that has the focus
  if (!event.repeat) button.click();
});
// Another tab has moved on, and this one must not write over its answers.
addEventListener("storage", (event) => event.key === STORAGE_KEY && location.reload());

withStorage((storage) => (state = JSON.parse(storage.getItem(STORAGE_KEY)) ?? state));
if (state.finished) end();
else show(state.choices.length ? "back" : "consent");
