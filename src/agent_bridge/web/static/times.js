// Times are written here, since the browser may be in another zone than the daemon.

import { $$ } from "./server.js";

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const clock = format({ hour: "numeric", minute: "2-digit" });

// A date of another year says so.
function withYear(options) {
  const [short, long] = [format(options), format({ ...options, year: "numeric" })];
  return (at) => (at.getFullYear() === new Date().getFullYear() ? short(at) : long(at));
}
const date = withYear({ month: "short", day: "numeric" });
const longDate = withYear({ weekday: "long", month: "long", day: "numeric" });
const exact = format({ dateStyle: "medium", timeStyle: "medium" });
const sameDay = (one, other) => one.toDateString() === other.toDateString();

function ago(at) {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : date(at);
}

const dated = (at) => (sameDay(at, new Date()) ? clock(at) : `${date(at)}, ${clock(at)}`);

export function writeTimes(root) {
  for (const time of $$("time[data-at]", root)) {
    const at = new Date(time.dataset.at * 1000);
    const text = ({ ago, date, clock }[time.dataset.as] ?? dated)(at);
    if (time.textContent !== text) Object.assign(time, { textContent: text, title: exact(at) });
  }
}

export function divideDays(root) {
  let last;
  for (const message of $$("[data-day]", root)) {
    const at = new Date(message.dataset.day * 1000);
    const today = sameDay(at, new Date());
    if (last ? !sameDay(at, last) : !today) {
      const divider = { id: `day-${message.id}`, className: "day", textContent: today ? "Today" : longDate(at) };
      message.before(Object.assign(document.createElement("div"), divider));
    }
    last = at;
  }
}
