// Renders a document's heading and text. With `isPrint`, nothing is collapsed or paginated.

const CONTEXT_CHARACTERS = 240; // visible at each end of a collapsed segment
const MIN_COLLAPSED_PLAIN_CHARACTERS = 4 * CONTEXT_CHARACTERS;
const MIN_COLLAPSED_MARK_CHARACTERS = 40 * CONTEXT_CHARACTERS;
const SEGMENTS_PER_PAGE = 4000;

/** Renders the parts of `segment` between the search hits, and the hits, which stay visible. */
function renderSegment(segment, textView, isPrint) {
  const { layer, start, end } = segment;
  const isPlain =
    layer.kind === "plain" || (layer.kind === "shared" && !isSharedSegment(segment, textView));
  const element = createElement(isPlain ? "span.plain" : `mark.${layer.kind}`);
  if (layer.colorClass && !isPlain) {
    element.classList.add(layer.colorClass);
    element.title = layer.title;
  }
  const minCollapsedLength = isPlain
    ? MIN_COLLAPSED_PLAIN_CHARACTERS
    : MIN_COLLAPSED_MARK_CHARACTERS;
  const hitLayer = { spans: isPrint ? [] : textView.hits };
  for (const part of findSegments([hitLayer], [start, end])) {
    const text = textView.slice(part.start, part.end);
    if (part.layer === hitLayer) element.append(createElement("mark.hit", text));
    else if (isPrint || part.end - part.start < minCollapsedLength) element.append(text);
    else element.append(renderCollapsed(part, textView));
  }
  return element;
}

function renderCollapsed({ start, end }, textView) {
  const [hiddenStart, hiddenEnd] = [start + CONTEXT_CHARACTERS, end - CONTEXT_CHARACTERS];
  const button = createButton("fold", () => {
    element.replaceChildren(textView.slice(start, end));
    moveFocus(element);
  });
  button.dataset.label = `Show ${formatNumber(hiddenEnd - hiddenStart)} more characters`;
  const element = createElement("span", textView.slice(start, hiddenStart), button);
  element.append(textView.slice(hiddenEnd, end));
  return element;
}

/** Returns a numbered button. CSS draws the number, so that copied text does not contain it. */
function renderBadge(number, noun, onClick, colorClass) {
  const badge = createButton("badge", onClick);
  badge.dataset.number = number;
  badge.ariaLabel = `${noun} ${number}`;
  if (colorClass) badge.classList.add(colorClass);
  return badge;
}

/** Renders `span` of a text. Each of `badges` has an `offset` and the `element` to put there. */
function renderText(textView, layers, { badges = [], span = [0, textView.length], isPrint }) {
  const badgeGroups = groupItems(badges, ({ offset }) => offset);
  const badgesByOffset = new Map(badgeGroups.map((group) => [group[0].offset, group]));
  const items = findSegments(layers, span, badgesByOffset).flatMap((segment) => [
    ...(badgesByOffset.get(segment.start) ?? []),
    segment,
  ]);
  const renderItem = (item) => item.element ?? renderSegment(item, textView, isPrint);
  const pageSize = isPrint ? Infinity : SEGMENTS_PER_PAGE;
  const element = createElement("div.text", renderPaginated(items, renderItem, pageSize));
  element.dir = "auto";
  element.lang = ""; // unknown, so that the browser picks fonts by the user's language preferences
  return element;
}

/** Explains why `reportDocument` has no `content`. */
function renderAbsentText({ id, resolution }) {
  const messages = {
    missing: "This document is not among the inputs given to the report.",
    changed: "This document differs from what the run compared, so its text is not shown.",
  };
  const omissionMessage = "This text was omitted to limit the page size. To see it, make a report";
  return createElement(
    "p.empty",
    messages[resolution] ?? [`${omissionMessage} with --id `, renderName(id)],
  );
}

/** Renders the id of `reportDocument`, as a link if it is listed, below `caption`. */
function renderHeading(reportDocument, caption, isLink) {
  const { id, owner, resolution, isExcerpt, isListed } = reportDocument;
  const name = renderName(id);
  return createElement(
    "div.heading",
    createElement("span.caption", caption),
    createElement("h2", isLink && isListed ? createLink("link", reportDocument, name) : name),
    owner && createElement("span.owner", renderName(owner)),
    isExcerpt && createElement("span.notice", "Only the shared text is included."),
    resolution === "ambiguous" &&
      createElement("span.notice", "This id has several texts. The last is shown."),
  );
}

/** Renders a notice if `pair` has both texts but no diff, since they would look unrelated. */
const renderUnmarkedNotice = ({ copy, source, differences }) =>
  copy.content &&
  source.content &&
  !differences &&
  createElement("p.notice", "This pair is not marked, to limit the page size. Raise --max-text.");

function renderLegend(sharedLabel, legendDocuments) {
  const hasIgnoredText = legendDocuments.some(({ content }) => content?.ignoredOffsets.length);
  return createElement(
    "span.legend",
    createElement("mark.shared", sharedLabel),
    createElement("mark.differs", "differs"),
    hasIgnoredText && createElement("mark.ignored", "ignored"),
  );
}
