// Finds the focused control again once its page has been drawn anew.

const main = document.querySelector("main");

const describe = (element) => JSON.stringify([
  element.closest("[data-key]")?.dataset.key,
  element.tagName,
  element.getAttribute("href") ?? element.ariaLabel ?? element.textContent,
]);

/** What has the focus in the page, as text, or null. */
export const focusMark = () => (main.contains(document.activeElement) ? describe(document.activeElement) : null);

/** If that control is gone, the focus stays in the page. */
export function refocus(mark) {
  const controls = [...main.querySelectorAll("a, button, input, select, textarea, summary, [tabindex]")];
  (controls.find((control) => describe(control) === mark) ?? main).focus({ preventScroll: true });
}
