// How numbers, times and statuses read.

import { html } from "./dom.js";

export const number = new Intl.NumberFormat("en").format;
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const words = (name) => name.replaceAll("_", " ");
export const badge = (state) => html("span", { class: `badge ${state}` }, words(state));

const calendar = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});
export const date = (seconds) => calendar.format(seconds * 1000);

export function duration(seconds) {
  if (seconds < 9.95) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Nothing if the price is unknown. */
export function dollars(cost) {
  if (cost === null) return "";
  return cost > 0 && cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost > 0 && cost < 1 ? 4 : 2)}`;
}

/** Characters that are invisible, or that reorder their neighbours, could disguise what is being approved. */
export const unmasked = (text) =>
  text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
  );
