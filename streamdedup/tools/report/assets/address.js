// Converts between a view and the URL fragment, so that a view survives reload and Back.
//
// A view has a `tabName`, a search `query`, the slider's `minPercent`, and a `selection`: a pair or
// a document, null if there is nothing to select, or undefined if the address is unknown.

/** A document is addressed by its id. If several have one id, this distinguishes the later ones. */
const occurrenceByDocument = new Map();
for (const group of groupItems(reportDocuments, ({ id }) => id)) {
  if (group.length === 1) break;
  group.forEach((reportDocument, index) => occurrenceByDocument.set(reportDocument, index));
}

function formatAddress({ tabName, query, minPercent, selection }) {
  const parameters = new URLSearchParams();
  const setParameter = (name, value) => value && parameters.set(name, value);
  const setDocument = (name, reportDocument) => {
    parameters.set(name, reportDocument.id);
    setParameter(`${name}-occurrence`, occurrenceByDocument.get(reportDocument));
  };
  if (selection && isPair(selection)) {
    setDocument("document", selection.copy);
    setDocument("source", selection.source);
  } else if (selection) setDocument("document", selection);
  setParameter("tab", tabName);
  setParameter("search", query);
  setParameter("min", minPercent);
  return `#${parameters}`;
}

/** Returns the tab for an address that names none. */
function chooseTabName(selection) {
  if (selection) return isPair(selection) ? "pairs" : "documents";
  if (data.hasPassages || data.isSelection) return "documents";
  return TABS.has("clusters") ? "clusters" : "pairs";
}

function parseAddress(fragment) {
  const parameters = new URLSearchParams(fragment.slice(1));
  const findDocument = (name) => {
    const documentId = parameters.get(name);
    const candidates = reportDocuments.filter(({ id }) => id === documentId);
    return candidates[parameters.get(`${name}-occurrence`) ?? 0];
  };
  let selection = parameters.has("document") ? findDocument("document") : null;
  if (selection && parameters.has("source")) {
    const [copy, source] = [selection, findDocument("source")];
    selection = copy.pairs.find((pair) => pair.copy === copy && pair.source === source);
  }
  return {
    tabName: TABS.has(parameters.get("tab")) ? parameters.get("tab") : chooseTabName(selection),
    query: parameters.get("search") ?? "",
    minPercent: Math.min(Math.max(parseInt(parameters.get("min")) || 0, 0), 100),
    selection,
  };
}

/** Returns a link to a pair or a document. A plain click keeps the tab and the filters. */
function createLink(classes, selection, ...children) {
  const link = createElement(`a.${classes}`, ...children);
  link.href = formatAddress({ selection });
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    selectItem(selection);
    getElement("detail").scrollIntoView({ block: "nearest" }); // on a phone, it is below the list
  });
  return link;
}
