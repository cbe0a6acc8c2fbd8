// Each address, the section that it is in, and its page. What a pattern captures is the page's `id`.

import { formPage } from "./pages/form.js";
import { inboxPage } from "./pages/inbox.js";
import { overviewPage } from "./pages/overview.js";
import { schedulesPage } from "./pages/schedules.js";
import { seriesPage } from "./pages/series.js";

export const ROUTES = [
  [/^\/?$/, "Overview", overviewPage],
  [/^\/schedules$/, "Schedules", schedulesPage],
  [/^\/new$/, "Schedules", formPage],
  [/^\/schedules\/([^/]+)\/edit$/, "Schedules", formPage],
  [/^\/schedules\/([^/]+)$/, "Schedules", seriesPage],
  [/^\/inbox$/, "Inbox", inboxPage],
];
