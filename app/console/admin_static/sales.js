// Each sale's stock bar, a page at a time. An audit scans the sale's orders, so it runs only when asked for.

import { asProblem, call } from "./api.js";
import { $, badge, bar, button, h, nothing } from "./dom.js";
import { Feed } from "./feed.js";
import { moment, number } from "./format.js";
import { t, term } from "./language.js";
import { askForSale, askToPause } from "./sale_forms.js";

const PAGE = 6;
// A sale keeps its place when it is paused or sells out, so that no row moves under the pointer.
const STATES = { open: [0, "good"], paused: [0, "warn"], sold_out: [0, "violet"], scheduled: [1, "blue"], ended: [2, "plain"] };

const feed = new Feed("/sales", 2000);
const filter = $("#sales input");
const audits = new Map();
let page = 0;

export function mountSales() {
  feed.into("#sales", list);
  filter.oninput = () => turnTo(0);
  $("#sales .action").onclick = () => askForSale(reveal);
}

function reveal(id) {
  if (filter.value || feed.answer?.sales.length >= PAGE) filter.value = id;
  return feed.refresh();
}

function turnTo(next) {
  page = next;
  feed.redraw();
}

function list({ sales }) {
  const wanted = filter.value.trim().toLowerCase();
  const found = sales.filter((sale) => [sale.id, sale.title, sale.campaign ?? ""].some((text) => text.toLowerCase().includes(wanted)));
  if (!found.length) return nothing(sales.length ? t("No sale matches.") : t("There is no sale yet."));
  const rank = (sale) => 2 * STATES[sale.state][0] + (sale.held + sale.paid ? 0 : 1);
  found.sort((a, b) => rank(a) - rank(b));
  page = Math.min(page, Math.ceil(found.length / PAGE) - 1);
  const [first, end] = [page * PAGE, Math.min(found.length, (page + 1) * PAGE)];
  const turn = (label, step, disabled) => h("button", { disabled, onclick: () => turnTo(page + step) }, label);
  const range = t("{first}–{end} of {all}", { first: number(first + 1), end: number(end), all: number(found.length) });
  return [
    h("ul.sales", found.slice(first, end).map(row)),
    found.length > PAGE && h("footer", h("small", range), turn(t("Previous"), -1, !page), turn(t("Next"), 1, end === found.length)),
  ];
}

function row(sale) {
  const { id, state, stock, paid, held, remaining } = sale;
  const count = (tone, name, units) => h(`li.${tone}`, h("span", name), h("b", number(units)));
  return h(
    "li",
    { "data-sale": id },
    h("div.name", h("b", { title: sale.title }, sale.title), h("small", badge(term(state), STATES[state][1]), h("code", id))),
    h(
      "div.stock",
      bar(stock, [[paid, "good"], [held, "blue"]]),
      h(
        "ul.legend",
        [count("good", t("paid"), paid), count("blue", t("held"), held), count("plain", t("left"), remaining)],
        state === "scheduled" && h("li.note", t("starts {time}", { time: moment(sale.starts_at) })),
      ),
    ),
    h(
      "div.buttons",
      state !== "ended" && button(state === "paused" ? t("Resume") : t("Pause"), () => askToPause(sale, () => feed.refresh())),
      h("button", { disabled: audits.get(id)?.isRunning, onclick: () => audit(id) }, t("Audit")),
    ),
    audits.has(id) && h("div.audit", findings(audits.get(id))),
  );
}

async function audit(id) {
  audits.set(id, { isRunning: true });
  feed.redraw();
  const outcome = await call("GET", `/sales/${id}/audit`).then(
    (report) => ({ report, at: Date.now() }),
    (error) => ({ problem: asProblem(error) }),
  );
  audits.set(id, outcome);
  feed.redraw();
}

function findings({ isRunning, problem, report, at }) {
  if (isRunning) return t("Auditing…");
  if (problem) return [badge(t("not audited"), "bad"), problem.text];
  const units = Object.fromEntries(["stock", "available", "pending", "held", "paid"].map((name) => [name, number(report[name])]));
  return [
    report.ok ? badge(t("adds up"), "good") : badge(t("drift"), "bad"),
    h("span", t("stock {stock}: {available} available, {pending} pending, {held} held, {paid} paid", units)),
    h("time", moment(at)),
    report.drift.map((line) => h("p.fault", line)),
  ];
}
