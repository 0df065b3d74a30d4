// The daemon rings on its own desktop. This rings in the browser too, for a board that is reached through a tunnel.

import { $, post, recall, remember, toast } from "./server.js";

let heard;

export function hear({ on, allowed, last: [message, text] }) {
  Object.assign($("#bell-on"), { checked: on, disabled: !allowed });
  $("#bell-note").textContent = allowed ? "On the daemon's desktop, also with no tab open." : "Switched off in config.toml.";
  $("#bell-state").textContent = on ? "Bell on" : "Bell off";
  if (heard !== undefined && message && message !== heard) {
    toast(text);
    if (recall("ring here") && recall("rung") !== message) ring(message, text);
  }
  heard = message;
}

function ring(message, text) {
  remember("rung", message); // so that other tabs keep quiet
  const audio = new AudioContext();
  const tone = new OscillatorNode(audio, { frequency: 880 });
  const volume = new GainNode(audio, { gain: 0.15 });
  volume.gain.exponentialRampToValueAtTime(0.001, 0.7);
  tone.connect(volume).connect(audio.destination);
  tone.start();
  setTimeout(() => audio.close(), 800);
  if (window.Notification?.permission !== "granted") return;
  new Notification("agent-bridge", { body: text, tag: "bell" }).onclick = () => {
    window.focus();
    location.hash = `#/thread/m${message}`;
  };
}

$("#bell-here").checked = Boolean(recall("ring here"));
$("#bell-here").addEventListener("change", ({ target }) => {
  remember("ring here", target.checked);
  if (target.checked) window.Notification?.requestPermission();
});
$("#bell-on").addEventListener("change", ({ target }) => {
  post("switch_bell", { on: target.checked }).catch(() => toast("The daemon did not answer, so the bell is as it was.", true));
});
