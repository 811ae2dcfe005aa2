// What waits for an operator: archived messages and parked webhooks.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { $, button, h, nothing, table } from "./dom.js";
import { Feed } from "./feed.js";
import { moment } from "./format.js";
import { t } from "./language.js";

const SHOWN = 10;

export function mountReplays() {
  mount("#archive", "/archive", {
    entriesOf: (answer) => answer.entries,
    describe: (entry) => [entry.archived_at, entry.order_id, entry.reason],
    empty: () => t("Nothing waits in the archive."),
    note: () => t("Storing is tried again. Nothing is stored twice."),
    outcome: ({ stored, failed }) => {
      const failures = Object.values(failed);
      return `${t("{stored} stored, {failed} still failing.", { stored: stored.length, failed: failures.length })} ${failures[0] ?? ""}`;
    },
  });
  mount("#parked", "/webhooks/parked", {
    entriesOf: (answer) => answer.deliveries,
    describe: (entry) => [entry.parked_at, entry.event.order?.id, entry.error],
    empty: () => t("No webhook is parked."),
    note: () => t("The shop is called again, within the rate set for webhooks."),
    outcome: ({ replayed }) => t("{n} queued again.", { n: replayed }),
  });
}

function mount(panel, path, { entriesOf, describe, empty, note, outcome }) {
  const feed = new Feed(`${path}?limit=${SHOWN + 1}`, 5000);
  const replayAll = $(`${panel} .action`);
  const replay = (title, target) => {
    const submit = async () => outcome(await call("POST", `${target}/replay`).finally(() => feed.refresh()));
    ask({ title, note: note(), verb: t("Replay"), submit });
  };
  const row = (entry) => {
    const [at, orderId, why] = describe(entry);
    const again = button(t("Replay"), () => replay(t("Replay entry {id}", entry), `${path}/${entry.id}`));
    return [moment(at), h("div.prose", h("code", orderId), h("p", why)), h("div.buttons", again)];
  };
  replayAll.onclick = () => replay(t("Replay all"), path);
  feed.into(panel, (answer) => {
    const entries = entriesOf(answer);
    replayAll.disabled = !entries.length;
    if (!entries.length) return nothing(empty());
    return [table([t("Since"), t("Order and cause"), ""], entries.slice(0, SHOWN).map(row)), entries.length > SHOWN && nothing(t("More are waiting."))];
  });
}
