// Create, pause and resume a sale.

import { Problem, call } from "./api.js";
import { ask } from "./dialog.js";
import { t } from "./language.js";

export const SALE_ID = { pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}", maxlength: 64 };

export function askForSale(onCreated) {
  const count = (name, label, min, value) => ({ name, label, min, value, type: "number", required: true });
  ask({
    title: t("New sale"),
    note: t("Without a start, it sells at once. Times are in this browser's time zone."),
    verb: t("Create"),
    fields: [
      { name: "id", label: t("Id (letters, digits, . _ -)"), required: true, ...SALE_ID },
      { name: "title", label: t("Title"), required: true },
      { name: "sku", label: "SKU", required: true },
      count("stock", t("Stock"), 0),
      count("price_minor", t("Price in minor units (cents)"), 0),
      { name: "currency", label: t("Currency"), required: true, pattern: "[A-Za-z]{3}", placeholder: "USD" },
      count("per_buyer_limit", t("Limit per buyer"), 1, 1),
      count("hold_s", t("Hold in seconds"), 1, 600),
      { name: "starts_at", label: t("Start"), type: "datetime-local" },
      { name: "ends_at", label: t("End"), type: "datetime-local" },
      { name: "campaign", label: t("Campaign") },
    ],
    async submit({ id, ...terms }) {
      await refuseTaken(id);
      await call("PUT", `/sales/${id}`, terms);
      onCreated(id);
      return t("{id} is created.", { id });
    },
  });
}

export function askToPause({ id, title, state }, onDone) {
  const isPaused = state === "paused";
  ask({
    title: `${title} (${id})`,
    note: isPaused ? t("Buyers can order again.") : t("No new order is taken. Payments and cancels go on."),
    verb: isPaused ? t("Resume") : t("Pause"),
    async submit() {
      await call("POST", `/sales/${id}/${isPaused ? "resume" : "pause"}`);
      onDone();
      return isPaused ? t("{id} is resumed.", { id }) : t("{id} is paused.", { id });
    },
  });
}

/** The API's PUT would replace the terms of a sale that may be selling. */
async function refuseTaken(id) {
  try {
    await call("GET", `/sales/${id}`);
  } catch (error) {
    if (error.status === 404) return;
    throw error;
  }
  throw new Problem({ status: 409, field: "id", detail: t("A sale with this id exists already.") });
}
