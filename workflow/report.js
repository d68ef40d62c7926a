// A link opens the folded section that it leads to.
function unfold() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (target?.matches("details")) target.open = true;
}
addEventListener("hashchange", unfold);
unfold();

// The slider shows one step of the chosen path. Every step is in the page already, as text.
for (const forming of document.querySelectorAll(".forming")) {
  const select = forming.querySelector("select");
  const slider = forming.querySelector("input");
  const paths = [...forming.querySelectorAll(".path")];
  const show = () => {
    paths.forEach((path, index) => (path.hidden = index !== select.selectedIndex));
    const steps = [...paths[select.selectedIndex].children];
    slider.max = steps.length - 1;
    steps.forEach((step, index) => (step.hidden = index !== slider.valueAsNumber));
  };
  select.addEventListener("change", show);
  slider.addEventListener("input", show);
  show();
}
