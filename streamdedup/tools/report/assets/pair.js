// The view of one pair: its two documents side by side.

const getTextPanes = () => [...document.querySelectorAll("#detail article > .text")];

function scrollToPassage(number) {
  for (const pane of getTextPanes()) scrollToDescendant(pane, `.badge[data-number="${number}"]`);
}

/** The button cycles through the differences, and scrolls both texts to the same fraction. */
function renderNextDifferenceButton() {
  let clickCount = 0;
  const scrollToNextDifference = () => {
    const marks = getTextPanes().flatMap((pane) => [...pane.querySelectorAll(".differs")]);
    const getScrollFraction = (mark) => mark.offsetTop / mark.offsetParent.scrollHeight;
    marks.sort((a, b) => getScrollFraction(a) - getScrollFraction(b));
    const mark = marks[clickCount++ % marks.length];
    for (const pane of getTextPanes()) {
      pane.scrollTop = getScrollFraction(mark) * pane.scrollHeight - pane.clientHeight / 3;
    }
  };
  return createButton("chip", scrollToNextDifference, "Next difference");
}

function renderSideText(side, isPrint) {
  if (!side.reportDocument.content) return renderAbsentText(side.reportDocument);
  const textView = createTextView(side.reportDocument.content.text);
  const badges = side.passages.map(([offset], index) => ({
    offset,
    element: renderBadge(index + 1, "Passage", () => scrollToPassage(index + 1)),
  }));
  const pane = renderText(textView, getComparisonLayers(side, textView.length), {
    badges,
    isPrint,
  });
  pane.tabIndex = 0;
  return pane;
}

function renderSide(pair, reportDocument, isPrint) {
  const side = getSide(pair, reportDocument);
  const hasContainment = data.usesContainment && side.containment !== null;
  const caption = [side.role, hasContainment && ` · ${formatPercent(side.containment)} shared`];
  const heading = renderHeading(reportDocument, caption, true);
  return createElement("article", heading, renderSideText(side, isPrint));
}

function renderSides(pair, isPrint) {
  return createElement(
    "div.sides",
    [pair.source, pair.copy].map((reportDocument) => renderSide(pair, reportDocument, isPrint)),
  );
}

function formatPairStatus({ isDuplicate, copy }) {
  if (isDuplicate) return "Duplicate";
  return copy.isDropped ? "Dropped because of another match" : "Not a duplicate";
}

function renderPairSummary(pair) {
  const passageCount = pair.passages.length;
  const sharedLabel = passageCount
    ? `shared, in ${formatCount(passageCount, "passage")}`
    : "shared";
  return createElement(
    "div.status-line",
    data.usesContainment && renderFigure(pair.strength, sharedLabel),
    renderFigure(pair.score, data.usesContainment ? "alike overall" : "alike"),
    createElement("span.status", formatPairStatus(pair)),
    pair.differences && renderLegend("in both", [pair.copy, pair.source]),
  );
}

function renderPairView(pair, isPrint) {
  const otherPairs = pair.copy.pairs.filter((other) => other.copy === pair.copy && other !== pair);
  const renderPairLink = (other) =>
    createLink("chip", other, renderName(other.source.id), ` ${formatPercent(other.strength)}`);
  const renderPassageLink = (_, index) =>
    createButton("chip", () => scrollToPassage(index + 1), `${index + 1}`);
  return createElement(
    "div.view",
    renderPairSummary(pair),
    renderUnmarkedNotice(pair),
    pair.passages.length > 1 &&
      createElement("div.links", "Passages", renderPaginated(pair.passages, renderPassageLink, 30)),
    otherPairs.length > 0 &&
      createElement("div.links", "Also matches", renderPaginated(otherPairs, renderPairLink, 10)),
    isRecordPair(pair) ? renderFieldTable(pair, isPrint) : renderSides(pair, isPrint),
  );
}

/** Completes the view of `pair` once it has a layout. */
function initializePairView(pair) {
  const panes = getTextPanes();
  const hasOverflow = panes.some((pane) => pane.scrollHeight > pane.clientHeight);
  if (pair.passages.length) scrollToPassage(1);
  else if (hasOverflow && panes.some((pane) => pane.querySelector(".differs"))) {
    document.querySelector("#detail .legend").prepend(renderNextDifferenceButton());
  }
}
