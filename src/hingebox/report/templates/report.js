"use strict";
const CARDS_AT_FIRST = 12;
const element = (id) => document.getElementById(id);
const { classes, scales } = JSON.parse(element("data").textContent);
const slider = element("slider");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const fixed = (value) => (Number.isFinite(value) ? value.toFixed(3) : "-");
const scale = () => scales[element("scale").value];
const isChosen = (label) => element("class").value === "" || element("class").value === String(label);
let moved = false;

function figures(own, label) {
  const at = (kind) => (moved ? scale().classes[label][kind][slider.value] : own[kind]);
  const right = at("right"), wrong = at("wrong");
  return {
    threshold: moved ? scale().stops[slider.value] : own.threshold,
    precision: right / Math.max(right + wrong, 1),
    recall: right / own.objects,
    wrong,
    missed: own.objects - right,
  };
}

function showFigures() {
  const rows = classes.map(figures);
  rows.forEach((row, label) => {
    const texts = [fixed(row.threshold), fixed(row.precision), fixed(row.recall), row.wrong, row.missed];
    const line = document.querySelector(`[data-row="${label}"]`);
    line.querySelectorAll(".live").forEach((cell, column) => (cell.textContent = texts[column]));
    line.classList.toggle("chosen", element("class").value === String(label));
    const curve = document.querySelector(`#curves [data-class="${label}"]`);
    if (!curve) return;
    curve.classList.toggle("other", !isChosen(label));
    curve.querySelector("circle").setAttribute("cx", 100 * row.recall);
    curve.querySelector("circle").setAttribute("cy", 100 - 100 * row.precision);
  });
  const scored = rows.filter((_, label) => isChosen(label) && classes[label].objects);
  for (const measure of ["precision", "recall"]) {
    element(measure).textContent = fixed(mean(scored.map((row) => row[measure])));
  }
  element("flag").textContent = moved ? `${scale().flag} ${scale().stops[slider.value]}` : "as evaluated";
}

// The knob rests where it would keep about as many detections as the evaluation did.
function rest() {
  moved = false;
  if (slider) {
    const kept = (counts) => sum(classes.map((_, label) => (isChosen(label) ? counts(label) : 0)));
    const own = kept((label) => classes[label].right + classes[label].wrong);
    const gaps = scale().stops.map((_, stop) =>
      Math.abs(own - kept((label) => scale().classes[label].right[stop] + scale().classes[label].wrong[stop])));
    slider.max = gaps.length - 1;
    slider.value = (gaps.indexOf(Math.min(...gaps)) + gaps.lastIndexOf(Math.min(...gaps))) >> 1;
  }
  showFigures();
}

function showGalleries() {
  for (const gallery of document.querySelectorAll(".gallery")) {
    const total = sum(gallery.dataset.counts.split(" ").map(Number).filter((_, label) => isChosen(label)));
    for (const item of gallery.querySelectorAll("[data-class]")) item.hidden = !isChosen(item.dataset.class);
    const folded = [...gallery.querySelectorAll("figure:not([hidden])")].slice(CARDS_AT_FIRST);
    const more = gallery.querySelector(".more");
    const fold = (hidden) => {
      for (const card of folded) card.hidden = hidden;
      more.hidden = !(hidden && folded.length);
    };
    fold(true);
    more.textContent = `Show ${folded.length} more`;
    more.onclick = () => fold(false);
    gallery.querySelector(".total").textContent = total;
    gallery.open = total > 0;
  }
}

element("class").addEventListener("change", () => {
  (moved ? showFigures : rest)();
  showGalleries();
});
if (slider) {
  slider.addEventListener("input", () => {
    moved = true;
    showFigures();
  });
  element("scale").addEventListener("change", rest);
  element("reset").addEventListener("click", rest);
}
rest();
showGalleries();
