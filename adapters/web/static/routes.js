// Each address, the section that it is in, and its page. What a pattern captures is the page's `id`.

import { budgetPage, budgetsPage } from "./pages/budgets.js";
import { formPage } from "./pages/form.js";
import { inboxPage } from "./pages/inbox.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { seriesPage } from "./pages/series.js";
import { signalsPage } from "./pages/signals.js";
import { systemPage } from "./pages/system.js";

export const ROUTES = [
  [/^\/?$/, "Overview", overviewPage],
  [/^\/schedules$/, "Schedules", schedulesPage],
  [/^\/new$/, "Schedules", formPage],
  [/^\/schedules\/([^/]+)\/edit$/, "Schedules", formPage],
  [/^\/schedules\/([^/]+)$/, "Schedules", seriesPage],
  [/^\/runs$/, "Runs", runsPage],
  [/^\/runs\/([^/]+)$/, "Runs", runPage],
  [/^\/inbox$/, "Inbox", inboxPage],
  [/^\/budgets$/, "Budgets", budgetsPage],
  [/^\/budgets\/([^/]+)$/, "Budgets", budgetPage],
  [/^\/signals$/, "Signals", signalsPage],
  [/^\/system$/, "System", systemPage],
];
