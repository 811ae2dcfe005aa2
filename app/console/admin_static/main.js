// Put the console together.

import { asProblem, signOut } from "./api.js";
import { mountCharts } from "./charts.js";
import { toast } from "./dialog.js";
import { $ } from "./dom.js";
import { Feed } from "./feed.js";
import { mountFleet } from "./fleet.js";
import { mountLevels } from "./levels.js";
import { mountOrders } from "./orders.js";
import { Rates } from "./rates.js";
import { mountReplays } from "./replays.js";
import { mountRules } from "./rules.js";
import { mountSales } from "./sales.js";
import { mountTrips } from "./trips.js";

// This one goes on in a hidden tab, whose title shows the verdict.
const stats = new Feed("/stats", 1000, { whileHidden: true });
const rates = new Rates();
stats.watch(({ answer }) => answer && rates.add(answer));

mountCharts(stats, rates);
mountLevels(stats, rates);
mountSales();
mountTrips(stats);
mountFleet(stats);
mountRules(stats);
mountOrders();
mountReplays();
$("#sign-out").onclick = () => signOut().catch((error) => toast(asProblem(error).text));
