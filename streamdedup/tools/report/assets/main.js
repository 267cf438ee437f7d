// The entry point: keeps the address, the controls, the list and the detail pane on one view.

const COUNT_LABELS = {
  records: "read",
  original: "original",
  duplicate: "duplicate",
  flagged: "original, with a match",
  repeat: "sent again",
  empty: "empty",
  rejected: "unreadable",
};
const SEARCH_DEBOUNCE_MS = 120;

let currentView = {}; // address.js describes its fields
let searchTimer;

const passesFilters = (item, { minPercent }) =>
  toPercent(item.strength) >= minPercent && isSearchResult(item);

const findRows = () => [...document.querySelectorAll("#list .row")];

/** Renders the tabs and the list. Returns the selection, which is the first item if it was null. */
function showList(view) {
  const tab = TABS.get(view.tabName);
  const searchResults = tab.items.filter(isSearchResult);
  const items = searchResults.filter((item) => toPercent(item.strength) >= view.minPercent);
  const entries = tab.getEntries(items, view);
  const firstItem = items.length ? [entries[0]].flat()[0] : null;
  const selection = view.selection === null ? firstItem : view.selection;
  const selectedIndex = entries.findIndex((entry) =>
    Array.isArray(entry) ? entry.includes(selection) : entry === selection,
  );
  const renderEntry = (entry) => tab.renderEntry(entry, selection);
  const list = getElement("list");
  list.replaceChildren(...renderRows(entries, renderEntry, ITEMS_PER_PAGE, selectedIndex));
  const selectedRow = findRows().find((row) => itemByRow.get(row) === selection);
  list.scrollTop = selectedRow ? selectedRow.offsetTop - list.clientHeight / 2 : 0;
  for (const button of getElement("tabs").children) {
    button.ariaPressed = button.value === view.tabName;
    button.lastChild.textContent =
      button.value === view.tabName ? ` ${formatNumber(entries.length)}` : "";
  }
  updateHistogram(tab, searchResults, view.minPercent);
  return selection;
}

function renderDetail({ selection, tabName }, isPrint) {
  if (selection)
    return (isPair(selection) ? renderPairView : renderDocumentView)(selection, isPrint);
  let message = `No ${TABS.get(tabName).itemNoun} passes the search and the slider.`;
  if (!pairs.length) message = "No document matches another.";
  if (selection === undefined) message = "This report does not have what the address refers to.";
  return createElement("p.empty", message);
}

function showDetail(view) {
  const detail = getElement("detail");
  const hasFocus = detail.contains(document.activeElement);
  detail.replaceChildren(renderDetail(view, false));
  if (view.selection && isPair(view.selection)) initializePairView(view.selection);
  for (const pane of detail.querySelectorAll("article > .text")) {
    if (pane.querySelector(".hit")) scrollToDescendant(pane, ".hit");
  }
  if (hasFocus) moveFocus(detail);
}

/** Shows `view`. With `keepsList`, the list keeps its open groups, its pages and its focus. */
function showView(view, keepsList = false) {
  runSearch(view.query.trim());
  const previousView = currentView;
  currentView = { ...view, selection: keepsList ? view.selection : showList(view) };
  const { selection, query } = currentView;
  if (!selection || selection !== previousView.selection || query !== previousView.query) {
    showDetail(currentView);
  }
  for (const row of findRows()) row.ariaCurrent = itemByRow.get(row) === selection;
}

function showAddress() {
  clearTimeout(searchTimer);
  const view = parseAddress(location.hash);
  getElement("search").value = view.query;
  showView(view);
}

function selectItem(selection) {
  if (selection === currentView.selection) return;
  showView({ ...currentView, selection }, true);
  history.pushState(null, "", formatAddress(currentView));
}

function selectTab(tabName) {
  if (tabName === currentView.tabName) return;
  const { selection } = currentView;
  const isListed = TABS.get(tabName).items.includes(selection);
  showView({ ...currentView, tabName, selection: isListed ? selection : null });
  history.pushState(null, "", formatAddress(currentView));
}

/** Applies `changes` to the search or the slider, and keeps the selection if it passes them. */
function applyFilters(changes) {
  const view = { ...currentView, ...changes };
  runSearch(view.query.trim());
  const isPassing = view.selection && passesFilters(view.selection, view);
  showView({ ...view, selection: isPassing ? view.selection : null });
}

const replaceAddress = () => history.replaceState(null, "", formatAddress(currentView));

function renderHeader() {
  getElement("subject").textContent = `${data.isSelection ? "for" : "in"} ${data.subject}`;
  document.title = `Copies found ${getElement("subject").textContent}`;
  for (const [name, label] of Object.entries(COUNT_LABELS)) {
    const count = data.counts[name];
    if (!count && !(name === "duplicate" && count === 0)) continue;
    const children = [createElement("dt", label), createElement("dd", formatNumber(count))];
    getElement("counts").append(createElement(`div.count-${name}`, children));
  }
  getElement("notes").append(...data.notes.map((note) => createElement("li", note)));
}

function connectControls() {
  for (const [tabName, { label }] of TABS) {
    const button = createButton(
      "tab",
      () => selectTab(tabName),
      label,
      createElement("span.quiet"),
    );
    button.value = tabName;
    getElement("tabs").append(button);
  }
  // Browsers limit the rate of history updates, so the address waits for the end of a drag.
  const slider = getElement("threshold");
  slider.addEventListener("input", () =>
    applyFilters({ minPercent: slider.value === slider.min ? 0 : slider.valueAsNumber }),
  );
  slider.addEventListener("change", replaceAddress);
  getElement("search").addEventListener("input", ({ target }) => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => {
      applyFilters({ query: target.value });
      replaceAddress();
    }, SEARCH_DEBOUNCE_MS);
  });
  getElement("skip-link").addEventListener("click", (event) => {
    event.preventDefault(); // the fragment holds the view
    getElement("detail").focus();
  });
  addEventListener("popstate", showAddress);
}

/** Printing shows a second, expanded rendering, so the screen keeps its scroll positions. */
function connectPrinting() {
  const fillPrintout = () =>
    getElement("printout").replaceChildren(renderDetail(currentView, true));
  const clearPrintout = () => getElement("printout").replaceChildren();
  addEventListener("beforeprint", fillPrintout);
  addEventListener("afterprint", clearPrintout);
  // A preview in the developer tools changes the medium without those events.
  matchMedia("print").addEventListener("change", ({ matches }) => matches && fillPrintout());
}

renderHeader();
connectControls();
connectPrinting();
showAddress();
