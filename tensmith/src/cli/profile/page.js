const headings = [...document.querySelectorAll("th")];
const body = document.querySelector("tbody");

headings.forEach((heading, column) => {
  heading.querySelector("button").addEventListener("click", () => {
    const reversed = { ascending: "descending", descending: "ascending" };
    const order = reversed[heading.getAttribute("aria-sort")] ?? heading.dataset.first ?? "descending";
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
    const key = (row) => (order === "ascending" ? 1 : -1) * row.cells[column].dataset.value;
    [...body.rows].sort((a, b) => key(a) - key(b)).forEach((row) => body.append(row));
  });
});

// A row lights its disc, and a disc opens its row.
for (const row of body.rows) {
  const point = document.getElementById(row.dataset.point);
  if (!point) continue;
  for (const [event, lit] of Object.entries({ pointerenter: true, focusin: true, pointerleave: false, focusout: false })) {
    row.addEventListener(event, () => point.classList.toggle("lit", lit));
  }
  point.addEventListener("click", () => (row.querySelector("details").open = true));
}
