// Figures and times, as the chosen language writes them.

import { locale, t } from "./language.js";

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const number = (value) => value.toLocaleString(locale(), { maximumFractionDigits: value < 10 ? 1 : 0 });
export const compact = (value) => value.toLocaleString(locale(), { notation: "compact", maximumFractionDigits: 1 });

export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return t("{n} ms", { n: number(seconds * 1000) });
  if (seconds < 120) return t("{n} s", { n: number(seconds) });
  if (seconds < 7200) return t("{n} min", { n: number(seconds / 60) });
  return t("{n} h", { n: number(seconds / 3600) });
}

/** In the browser's time zone, with the date unless it is today. */
export function moment(when) {
  const date = new Date(when);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString(locale(), { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
}
