"use strict";
// Fits users' names into figures.

const LINE_LENGTH = 40;

// The text in lines, broken at spaces and punctuation where it has any.
function wrap(text, length = LINE_LENGTH) {
  const lines = [];
  for (const word of text.match(new RegExp(`[^ ,/]{1,${length - 1}}[ ,/]?|[ ,/]`, "gu")) ?? []) {
    if (lines.length && lines.at(-1).length + word.trimEnd().length <= length) lines[lines.length - 1] += word;
    else lines.push(word);
  }
  return lines.map((line) => line.trimEnd()).join("\n");
}

// A function from each of `names` to a short form. Long names lose the words that all of them begin or end with.
function shortener(names) {
  const split = (name) => name.match(/[^ ,/=]+[ ,/=]*|[ ,/=]+/gu) ?? [];
  const words = [...new Set(names)].map(split);
  if (words.length < 2 || names.every((name) => name.length <= LINE_LENGTH)) return (name) => wrap(name);
  const fewest = Math.min(...words.map((it) => it.length));
  const shared = (at, most) => {
    let count = 0;
    while (count < most && words.every((it) => it.at(at(count)) === words[0].at(at(count)))) count++;
    return count;
  };
  let first = shared((count) => count, fewest - 1);
  const last = shared((count) => -1 - count, fewest - 1 - first);
  // A value keeps its key, and a number its unit.
  if (words[0][first - 1]?.endsWith("=")) first--;
  const dropped = Math.max(0, last - 1);
  return (name) => wrap(`${first ? "…" : ""}${split(name).slice(first, -dropped || undefined).join("")}${dropped ? "…" : ""}`);
}

const linesOf = (text) => text.split("\n").length;

// The height that a bar needs for the longest of these names.
const barHeight = (names) => Math.max(26, 10 + 14 * Math.max(...names.map(shortener(names)).map(linesOf)));

// A mix is named by all its jobs, which may be many.
function mixName(name) {
  const jobs = name.split(" + ");
  return jobs.length > 4 ? `${jobs[0]} + ${jobs.length - 2} more + ${jobs.at(-1)}` : name;
}
