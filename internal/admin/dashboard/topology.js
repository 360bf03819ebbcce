/** @import {Pool, Server} from "./api.js" */
import { setDrained } from "./api.js";
import { card, duration, el, faint, pill } from "./parts.js";

/** @type {Record<string, string>} */
const colours = { up: "green", down: "red", unfit: "amber", drained: "violet" };

/** @param {string} id */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Server} server */
function askToDrain(server) {
  const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  const draining = server.state !== "drained";
  const verb = draining ? "Drain" : "Restore";
  const effect = server.role === "primary" ? `It is the primary, so statements for ${server.node} will wait and then fail.` : "Its reads go to the node's other servers.";
  byID("question").textContent = `${verb} ${server.address}?`;
  byID("consequence").textContent = draining ? `It finishes its work and gets no more from this proxy. ${effect}` : "It gets work again once it is healthy.";
  byID("refusal").textContent = "";
  byID("confirm").textContent = verb;
  byID("cancel").onclick = () => dialog.close();
  byID("confirm").onclick = () => setDrained(server, draining).then(() => dialog.close(), (error) => (byID("refusal").textContent = error.message));
  dialog.showModal();
}

/** @type {(server: Server, pool: Pool | undefined) => HTMLElement} */
function serverRow(server, pool) {
  const facts = [
    server.role === "replica" && (server.state === "up" || server.lag_seconds > 0) ? `replica, ${duration(1000 * server.lag_seconds)} behind` : server.role,
    pool && `${pool.in_use} of ${pool.max_connections} connections in use`,
    pool?.waiting && `${pool.waiting} waiting`,
    server.reason,
  ];
  const button = el("button", "", server.state === "drained" ? "Restore" : "Drain");
  button.ariaLabel = `${button.textContent} ${server.address}`;
  button.onclick = () => askToDrain(server);
  return el("div", "server", el("div", "", el("code", "", server.address), pill(server.state, colours[server.state]), faint(facts.filter(Boolean).join(" · "))), button);
}

/** @type {(servers: Server[], pools: Pool[]) => HTMLElement} */
export function topology(servers, pools) {
  const nodes = [...Map.groupBy(servers, (server) => server.node)].map(([node, members]) =>
    card(`Node ${node}`, [], ...members.map((server) => serverRow(server, pools.find((pool) => pool.node === node && pool.address === server.address)))));
  return el("div", "pair", ...nodes);
}
