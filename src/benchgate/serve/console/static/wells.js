// A plate map is one stop of the Tab key, and the arrow keys move within it.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

document.addEventListener("keydown", (event) => {
  const cell = event.target.closest(".well")?.parentElement;
  if (!cell || !(event.key in STEPS) || event.altKey) return;
  const [down, across] = STEPS[event.key];
  const row = cell.closest("table").rows[cell.parentElement.rowIndex + down];
  const next = row?.cells[cell.cellIndex + across]?.querySelector(".well");
  event.preventDefault();
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});
