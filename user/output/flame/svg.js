"use strict";

const NARROWEST_TEXT_PERCENT = 2;
// Positions are written with five decimals.
const ROUNDING = 1e-4;
const searchButton = document.getElementById("search");
const resetButton = document.getElementById("reset");
const boxes = Array.from(document.getElementById("boxes").children, (element) => ({
  element,
  name: element.lastElementChild.textContent.toLowerCase(),
  left: parseFloat(element.getAttribute("x")),
  width: parseFloat(element.getAttribute("width")),
  y: Number(element.getAttribute("y")),
}));

function contains(outer, inner) {
  return (
    inner.y <= outer.y &&
    inner.left >= outer.left - ROUNDING &&
    inner.left + inner.width <= outer.left + outer.width + ROUNDING
  );
}

function zoom(focus) {
  resetButton.textContent = focus === boxes[0] ? "" : "Reset zoom (Esc)";
  for (const box of boxes) {
    const isCaller = box !== focus && contains(box, focus);
    const left = isCaller ? 0 : ((box.left - focus.left) / focus.width) * 100;
    const width = isCaller ? 100 : (box.width / focus.width) * 100;
    box.element.classList.toggle("hidden", !isCaller && !contains(focus, box));
    box.element.classList.toggle("caller", isCaller);
    box.element.classList.toggle("narrow", width < NARROWEST_TEXT_PERCENT);
    box.element.setAttribute("x", `${left}%`);
    box.element.setAttribute("width", `${width}%`);
  }
}

function search(text) {
  let share = 0;
  let outermost = null;
  for (const box of boxes) {
    const matches = text !== "" && box.name.includes(text.toLowerCase());
    box.element.classList.toggle("match", matches);
    // Boxes come depth first, and a match inside a match is already counted.
    if (matches && !(outermost && contains(outermost, box))) {
      outermost = box;
      share += box.width;
    }
  }
  searchButton.textContent = text ? `${text}: ${share.toFixed(1)}% of the boxes drawn` : "Search";
}

function askForSearch() {
  search(prompt("Highlight names that contain:") ?? "");
}

document.documentElement.setAttribute("width", "100%");
search("");
searchButton.addEventListener("click", askForSearch);
// The boxes that one zooms to are at the bottom, far from the heading.
const resetTop = Number(resetButton.getAttribute("y"));
window.addEventListener("scroll", () =>
  resetButton.setAttribute("y", Math.max(resetTop, scrollY + 20)),
);
resetButton.addEventListener("click", () => zoom(boxes[0]));
for (const box of boxes) box.element.addEventListener("click", () => zoom(box));
window.addEventListener("keydown", (event) => {
  if (event.key === "/") {
    event.preventDefault();
    askForSearch();
  } else if (event.key === "Escape") {
    search("");
    zoom(boxes[0]);
  }
});
