// The limits and circuits in force, the forms that change them, and the log of changes.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { $, badge, button, h, nothing, show, table } from "./dom.js";
import { Feed } from "./feed.js";
import { duration, moment, number } from "./format.js";
import { locale, t } from "./language.js";
import { SALE_ID } from "./sale_forms.js";

const ALL_SALES = "*";
const rules = new Feed("/rules", 2000);
const changes = new Feed("/changes?limit=20", 10_000);

export function mountRules(stats) {
  rules.into("#limits", ({ limits }) => table([t("Limit"), t("Per second"), t("Burst"), ""], Object.entries(limits).map(limitRow)));
  rules.watch(({ answer }) => answer && show($("#circuits"), openCircuits(answer, stats.answer?.at_ms ?? Date.now())));
  changes.into("#changes", changeLog);
  $("#limits .action").onclick = () => askForLimit("orders", {});
  $("#open-circuit").onclick = askToOpen;
}

async function change(method, path, body) {
  await call(method, path, body);
  rules.refresh();
  changes.refresh();
  return t("The rule is changed for the whole fleet.");
}

function limitRow([key, limit]) {
  const window = limit.window_s > 0 && h("small", `${number(limit.window_limit)} / ${duration(limit.window_s)}`);
  const buttons = h("div.buttons", button(t("Change"), () => askForLimit(key, limit)), button(t("Reset"), () => askToReset(key)));
  const name = [h("code", key), limit.observe && badge(t("observing"), "blue"), window];
  return [name, limit.rate_per_s.toLocaleString(locale()), number(limit.burst), buttons];
}

function askForLimit(key, limit) {
  const [chosen, sale] = key.split(":");
  const figure = (name, label, more) => ({ name, label, type: "number", min: 0, value: limit[name] || null, ...more });
  const options = [["entry", t("entry: all but orders")], ["orders", t("orders: all buyers")], ["buyer", t("buyer: each buyer")], ["ip", t("ip: each address")]];
  ask({
    title: t("Set a limit"),
    note: t("Requests over it get 429. Without a sale, it holds for all."),
    verb: t("Apply"),
    fields: [
      { name: "name", label: t("Limit"), options, value: chosen },
      { name: "sale", label: t("Sale id"), value: sale, ...SALE_ID },
      figure("rate_per_s", t("Per second"), { required: true, step: "any" }),
      figure("burst", t("Burst"), { required: true }),
      figure("window_s", t("Window in seconds"), { step: "any" }),
      figure("window_limit", t("Requests per window")),
      // Left empty: saving a ramp again would drop the limit back to a tenth.
      figure("ramp_s", t("Ramp up over seconds"), { step: "any", value: null }),
      { name: "observe", label: t("Only count, refuse nothing"), type: "checkbox", checked: limit.observe },
    ],
    submit: ({ name, ...form }) => change("PUT", `/limits/${name}`, form),
  });
}

function askToReset(key) {
  const [name, sale] = key.split(":");
  ask({
    title: key,
    note: t("The limit goes back to its default, or is switched off if it has none."),
    verb: t("Reset"),
    submit: () => change("DELETE", `/limits/${name}?${new URLSearchParams(sale && { sale })}`),
  });
}

function askToOpen() {
  ask({
    title: t("Open the circuit"),
    note: t("Buyers get 503, at every sale unless you name one. Payments and this console go on."),
    verb: t("Turn buyers away"),
    isDangerous: true,
    fields: [
      { name: "sale", label: t("Sale id"), ...SALE_ID },
      { name: "for_s", label: t("For seconds"), type: "number", min: 1 },
    ],
    submit: (form) => change("PUT", "/circuit", { state: "open", ...form }),
  });
}

function openCircuits({ circuits }, now) {
  return Object.entries(circuits)
    .filter(([, until]) => !until || until > now)
    .map(([scope, until]) => {
      const sale = scope === ALL_SALES ? undefined : scope;
      const title = sale ? t("Buyers are turned away from {sale}.", { sale }) : t("Buyers are turned away from all sales.");
      const verb = t("Let buyers in");
      const close = () => ask({ title, verb, submit: () => change("PUT", "/circuit", { state: "auto", sale }) });
      return h("p.fault", h("span", title, until > 0 && ` ${t("Until {time}.", { time: moment(until) })}`), button(verb, close));
    });
}

function changeLog(answer) {
  const entry = ({ at_ms, rule, old, new: fresh }) =>
    h("li.blue", h("time", moment(at_ms)), h("div", h("code", rule), h("p", `${ruleValue(rule, old)} → ${ruleValue(rule, fresh)}`)));
  return answer.changes.length ? h("ol.log", { tabindex: 0 }, answer.changes.map(entry)) : nothing(t("No rule has been changed."));
}

function ruleValue(rule, value) {
  if (value === null) return t("not set");
  if (rule.startsWith("circuits/")) return t("buyers turned away");
  return value.burst ? t("{rate}/s, burst {burst}", { rate: value.rate_per_s, burst: value.burst }) : String(value);
}
