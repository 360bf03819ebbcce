import { report } from "./api.js";
import { el, patch } from "./parts.js";
import { byID } from "./topology.js";
import { views } from "./views.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
const root = document.documentElement;

/** @param {{name: string}} view */
const linkTo = (view) => `#${view.name.toLowerCase()}`;

/** @type {(text: string, colour: string, trouble?: string) => void} */
function showState(text, colour, trouble = "") {
  Object.assign(byID("state"), { textContent: text, className: `pill ${colour}` });
  Object.assign(byID("trouble"), { textContent: trouble, hidden: !trouble });
  main.classList.toggle("stale", Boolean(trouble));
}

// The page is not redrawn for 3 seconds after the pointer moves over a plot, so that its values can be read.
let heldUntil = 0;
main.addEventListener("pointermove", ({ target }) => (heldUntil = target instanceof SVGElement ? performance.now() + 3000 : 0));

let latestRefresh = 0;

// Each refresh schedules the next, unless a later refresh has begun meanwhile.
async function refresh() {
  const thisRefresh = ++latestRefresh;
  let seconds = 1;
  try {
    const [{ doors, online, version }] = await report("about");
    const offered = views.filter((view) => !view.door || doors.includes(view.door));
    const chosen = offered.find((view) => linkTo(view) === location.hash) ?? offered[0];
    patch(nav, offered.map((view) => Object.assign(el("a", "", view.name), { href: linkTo(view), ariaCurrent: view === chosen ? "page" : null })));
    const parts = await chosen.draw(doors);
    if (thisRefresh !== latestRefresh) return;
    if (main.dataset.view !== chosen.name || performance.now() > heldUntil) patch(main, parts);
    main.dataset.view = chosen.name;
    byID("version").textContent = `Carpool ${version}`;
    showState(online ? "online" : "offline", online ? "green" : "amber");
    seconds = chosen.seconds ?? seconds;
  } catch (error) {
    showState("no answer", "red", `The proxy did not answer (${error instanceof Error ? error.message : error}). Trying again.`);
  }
  setTimeout(() => thisRefresh === latestRefresh && !document.hidden && refresh(), 1000 * seconds);
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
byID("theme").onclick = () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
};
addEventListener("hashchange", () => {
  main.classList.add("stale");
  refresh();
});
document.addEventListener("visibilitychange", refresh);
document.querySelector("dialog")?.addEventListener("close", refresh);
refresh();
