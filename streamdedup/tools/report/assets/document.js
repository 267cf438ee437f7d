// The view of one document: its text with all of its sources marked, and a list of those sources.
// A source is any document that it is paired with, whichever of the two was seen first.

const SOURCE_COLOR_COUNT = 8; // text.css defines them
const MAX_SOURCES_WITH_BADGES = 50; // a large cluster would bury its text in badges
const SOURCES_PER_PAGE = 20;
const EXCERPTS_PER_PAGE = 10;

const printOptions = { hasWholeSources: true };

/** Returns the sources of `reportDocument`, starting with the one that has the most of its text. */
function listSources(reportDocument) {
  return reportDocument.pairs
    .map((pair) => {
      const side = getSide(pair, reportDocument);
      const sourceSide = getSide(pair, getPartner(pair, reportDocument));
      return { pair, side, sourceSide, strength: side.containment ?? pair.score };
    })
    .sort(compareStrengths)
    .map((source, index) => ({
      ...source,
      number: index + 1,
      colorClass: `source-${index % SOURCE_COLOR_COUNT}`,
    }));
}

/** Returns a badge that scrolls to the badge of `source` in the pane `paneSelector`. */
function renderSourceBadge({ number, colorClass }, paneSelector) {
  const scrollToSource = () => {
    const pane = document.querySelector(`#detail ${paneSelector}`);
    if (pane) scrollToDescendant(pane, `.badge[data-number="${number}"]`)?.focus();
  };
  return renderBadge(number, "Source", scrollToSource, colorClass);
}

/** Returns the layer of the text that the document shares with `source`. */
function getSourceLayer({ side, sourceSide, number, colorClass }, textView) {
  const spans = findSegments(getComparisonLayers(side, textView.length), [0, textView.length])
    .filter((segment) => isSharedSegment(segment, textView))
    .map(({ start, end }) => [start, end]);
  return { kind: "shared", spans, colorClass, title: `${number}. ${sourceSide.reportDocument.id}` };
}

function renderMarkedText(reportDocument, sources, isPrint) {
  if (!reportDocument.content) return renderAbsentText(reportDocument);
  const textView = createTextView(reportDocument.content.text);
  const layers = sources.map((source) => getSourceLayer(source, textView));
  const badges = sources.slice(0, MAX_SOURCES_WITH_BADGES).flatMap((source, index) => {
    const spans = source.side.passages.length
      ? source.side.passages
      : layers[index].spans.slice(0, 1);
    return spans.map(([offset]) => ({ offset, element: renderSourceBadge(source, ".sources") }));
  });
  // Where sources overlap, the first one is on top.
  const allLayers = [...layers.reverse(), getIgnoredLayer(reportDocument)];
  const pane = renderText(textView, allLayers, { badges, isPrint });
  pane.tabIndex = 0;
  return pane;
}

/** Renders each of `spans` of the source's own text, or by default the whole text. */
function renderExcerpts({ sourceSide, colorClass }, spans, isPrint) {
  const { reportDocument } = sourceSide;
  if (!reportDocument.content) return renderAbsentText(reportDocument);
  const textView = createTextView(reportDocument.content.text);
  const layers = getComparisonLayers(sourceSide, textView.length).map((layer) =>
    layer.kind === "shared" ? { ...layer, colorClass, title: "" } : layer,
  );
  const renderExcerpt = (span) => renderText(textView, layers, { span, isPrint });
  if (!spans.length) return renderExcerpt();
  return renderPaginated(spans, renderExcerpt, isPrint ? Infinity : EXCERPTS_PER_PAGE);
}

function renderSource(source, spans, isPrint) {
  const { pair, side, sourceSide, strength } = source;
  const isSourceDropped = pair.copy === sourceSide.reportDocument;
  const status = isSourceDropped ? "Duplicate of the document" : "The document is its duplicate";
  const caption = [sourceSide.role, pair.isDuplicate && ` · ${status}`];
  return createElement(
    "section.source",
    createElement(
      "div.source-header",
      renderSourceBadge(source, "article > .text"),
      renderHeading(sourceSide.reportDocument, caption, true),
      createElement(
        "div.source-figures",
        renderFigure(strength, side.containment === null ? "alike" : "of the document"),
        createLink("link.compare", pair, "Side by side"),
      ),
    ),
    renderUnmarkedNotice(pair),
    renderExcerpts(source, spans, isPrint),
  );
}

function renderPrintControls() {
  const checkbox = createElement("input");
  Object.assign(checkbox, { type: "checkbox", checked: printOptions.hasWholeSources });
  checkbox.addEventListener("change", () => (printOptions.hasWholeSources = checkbox.checked));
  return createElement(
    "span.print-controls",
    createButton("chip", () => print(), "Print"),
    data.hasPassages && createElement("label", checkbox, "with whole sources"),
  );
}

/** Renders the whole text of each source of which the list has only the passages. */
function renderAppendix(sources) {
  const partialSources = sources.filter(
    ({ sourceSide: { passages, reportDocument } }) =>
      passages.length && reportDocument.content && !reportDocument.isExcerpt,
  );
  return (
    partialSources.length > 0 &&
    createElement(
      "div.appendix",
      createElement("h2.section-title", "The sources in full"),
      partialSources.map((source) => renderSource(source, [], true)),
    )
  );
}

function renderDocumentView(reportDocument, isPrint) {
  const sources = listSources(reportDocument);
  const sourceCount = formatCount(sources.length, "source");
  const summary =
    reportDocument.coverage === null
      ? createElement("span.figure", sources.length ? `Matches ${sourceCount}` : "No match")
      : renderFigure(reportDocument.coverage, `shared with ${sourceCount}`);
  const legendDocuments = [reportDocument, ...sources.map((s) => s.sourceSide.reportDocument)];
  const renderListed = (source) => renderSource(source, source.sourceSide.passages, isPrint);
  const sourceList = createElement(
    "div.sources",
    createElement("h2.section-title", "Sources"),
    renderPaginated(sources, renderListed, isPrint ? Infinity : SOURCES_PER_PAGE),
  );
  return createElement(
    "div.view.document-view",
    createElement(
      "div.status-line",
      summary,
      renderPrintControls(),
      renderLegend("shared", legendDocuments),
    ),
    createElement(
      "div.sides",
      createElement(
        "article",
        renderHeading(reportDocument, "Document", false),
        renderMarkedText(reportDocument, sources, isPrint),
      ),
      sources.length > 0 && sourceList,
    ),
    isPrint && printOptions.hasWholeSources && renderAppendix(sources),
  );
}
