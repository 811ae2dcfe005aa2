// The service's own sentences (why a level tripped, an order's steps) in the chosen language.
// A server's error text, and any sentence not listed here, stay as they came.

import { isChinese, t } from "./language.js";

const REASONS = [
  "the circuit is open for all sales",
  "the circuit is open for {sale}",
  "the limit {rule} is refusing requests",
  "orders are queued: {rate}/s is at or above {bound}/s",
  "pages come from local copies: Redis's breaker is forced open",
  "pages come from local copies: Redis at {server}: {why}",
  "MySQL's breaker is {state}: {why}",
  "{some} of {all} web workers are shedding: more is in flight than they can finish",
  "{some} of {all} web workers are queueing orders: direct writes had become the bottleneck",
  "{some} of {all} web workers are in lean mode: a request waited too long",
  "no {role} is running",
  "a consumer is paused: {why}",
  "entries are stored straight from the outbox: {why}",
  "orders go to the degraded consumer: the backlog passed {bound}",
  "orders get 503: the backlog is at its bound of {bound}",
  "{n} failures in a row: {why}",
  "the probe failed: {why}",
  "PING took {n} ms",
  "{n} x {sku} for {amount} minor units of {currency}",
  "held for {n} s, later extended by {more} s",
  "held for {n} s",
  "{payment} of {amount} minor units: {outcome}",
].map((sentence) => [sentence, new RegExp(`^${sentence.replace(/\{(\w+)\}/g, "(?<$1>.+?)")}$`, "s")]);

export function explain(reason) {
  const [sentence, pattern] = (isChinese && REASONS.find(([, candidate]) => candidate.test(reason))) || [];
  if (!sentence) return t(reason);
  const parts = { ...pattern.exec(reason).groups };
  if (parts.why) parts.why = explain(parts.why);
  if (parts.state) parts.state = t(`${parts.state} (breaker)`);
  return t(sentence, parts);
}
