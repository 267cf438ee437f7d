// The current search: which documents and pairs it finds, and where it occurs in a string.

const MAX_HITS_PER_TEXT = 1000; // one letter would otherwise split a book into a million elements

const search = { query: "", pattern: null, documents: null };

/** Finds the documents whose id, title, owner, tags or text contain `query`. */
function runSearch(query) {
  if (query === search.query) return;
  Object.assign(search, { query, pattern: null, documents: null });
  if (!query) return;
  const escapedQuery = query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  search.pattern = new RegExp(escapedQuery.replace(/\s+/g, "\\s+"), "gi");
  const hasQuery = (text) => text.search(search.pattern) >= 0;
  const foundTexts = new Set(texts.filter(({ text }) => hasQuery(text)));
  search.documents = new Set(
    reportDocuments.filter(
      ({ id, title, owner, tags, content }) =>
        foundTexts.has(content) ||
        hasQuery(id) ||
        hasQuery(title) ||
        hasQuery(owner) ||
        tags.some(hasQuery),
    ),
  );
}

/** Whether the search finds `item`, a document or a pair. An empty search finds everything. */
function isSearchResult(item) {
  if (!search.documents) return true;
  if (isPair(item)) return search.documents.has(item.copy) || search.documents.has(item.source);
  return search.documents.has(item);
}

/** Returns the [start, end] of the first occurrences of the query in `text`, in UTF-16 units. */
function findHits(text) {
  if (!search.pattern) return [];
  const hits = [];
  for (const hit of text.matchAll(search.pattern)) {
    if (hits.push([hit.index, hit.index + hit[0].length]) === MAX_HITS_PER_TEXT) break;
  }
  return hits;
}

/** Renders an untrusted name in its own direction, with its hits marked and controls escaped. */
function renderName(name) {
  const controls = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
  const escapeControl = (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = name.replace(controls, escapeControl);
  const element = createElement("bdi");
  let previousEnd = 0;
  for (const [start, end] of findHits(text)) {
    element.append(
      text.slice(previousEnd, start),
      createElement("mark.hit", text.slice(start, end)),
    );
    previousEnd = end;
  }
  element.append(text.slice(previousEnd));
  return element;
}
