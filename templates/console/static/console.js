// The content security policy allows no inline handlers, so pages ask for these behaviours with data attributes.

document.addEventListener("click", async (event) => {
  const { confirm: question, copy } = event.target.dataset;
  if (question && !confirm(question)) event.preventDefault();
  if (copy) {
    const source = document.getElementById(copy);
    getSelection().selectAllChildren(source); // Over plain HTTP there is no clipboard, and selecting is all we can do.
    await navigator.clipboard?.writeText(source.textContent);
    event.target.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
});

// A picture that fails to load uncovers the initial behind it.
document.addEventListener("error", (event) => event.target.matches(".picture img") && event.target.remove(), true);

document.addEventListener("htmx:xhr:progress", ({ target, detail }) => {
  const bar = target.matches("form") && target.querySelector("progress");
  if (bar && detail.total) Object.assign(bar, { hidden: false, value: detail.loaded / detail.total });
});

document.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  target.querySelector("[data-if-failed]")?.toggleAttribute("hidden", Boolean(detail.successful));
});

// A part that refreshes itself keeps the keyboard's place.
const stops = (part) => [...part.querySelectorAll("a, button, input, select, summary, [tabindex]")];
document.addEventListener("htmx:beforeSwap", ({ detail: { target } }) => {
  const place = stops(target).indexOf(document.activeElement);
  if (place >= 0) setTimeout(() => stops(document.getElementById(target.id))[place]?.focus({ preventScroll: true }));
});

const kind = document.querySelector("#rule [name=kind]");
if (kind) {
  const showFields = () => {
    for (const input of kind.form.querySelectorAll("[data-kinds]")) {
      input.closest(".field").hidden = !input.dataset.kinds.split(" ").includes(kind.value);
    }
  };
  kind.addEventListener("change", showFields);
  showFields();
}

function labelCells() {
  for (const cell of document.querySelectorAll(".table td")) {
    const heading = cell.closest("table").rows[0].cells[cell.cellIndex];
    if (!heading.querySelector(".unseen")) cell.dataset.label = heading.textContent;
  }
}
document.addEventListener("htmx:afterSwap", labelCells);
labelCells();

// On a phone, the menu scrolls sideways.
for (const link of document.querySelectorAll(".side [aria-current=page]")) {
  link.parentNode.scrollLeft = link.offsetLeft - (link.parentNode.clientWidth - link.clientWidth) / 2;
}
for (const image of document.querySelectorAll(".picture img")) if (image.complete && !image.naturalWidth) image.remove();
