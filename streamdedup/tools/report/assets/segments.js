// Splits a text into segments of one style. Offsets count code points, as the engine's do.
//
// A layer has a `kind`, which is a CSS class, and `spans`. Later layers cover earlier ones.

const PLAIN_LAYER = { kind: "plain", spans: [] };

/** Joins lines that break in mid-sentence, as in PDFs and wire stories. Offsets do not change. */
function unwrapLines(text) {
  return text.replace(/\r?\n(?=\p{Ll})(?<=.{40}\r?\n)/gu, (lineBreak) =>
    " ".padEnd(lineBreak.length, "\u200b"),
  );
}

/** Returns the `length`, a `slice` function and the search `hits` of `text`, in code points. */
function createTextView(text) {
  const hits = findHits(text);
  const displayed = unwrapLines(text);
  if (!/[\ud800-\udfff]/.test(text)) {
    return { length: text.length, slice: (start, end) => displayed.slice(start, end), hits };
  }
  const codePoints = Array.from(displayed);
  let [unitOffset, codePointOffset] = [0, 0];
  const toCodePointOffset = (offset) => {
    while (unitOffset < offset) unitOffset += codePoints[codePointOffset++].length;
    return codePointOffset;
  };
  return {
    length: codePoints.length,
    slice: (start, end) => codePoints.slice(start, end).join(""),
    hits: hits.map((hit) => hit.map(toCodePointOffset)),
  };
}

const getIgnoredLayer = ({ content }) => ({
  kind: "ignored",
  spans: toSpans(content.ignoredOffsets),
});

/** Returns the layers of one side of a pair. With no passages, the whole text counts as one. */
function getComparisonLayers({ reportDocument, passages, differences }, length) {
  if (!differences) return [getIgnoredLayer(reportDocument)];
  const comparedSpans = passages.length ? passages : [[0, length]];
  const outsideSpans = findSegments([{ spans: comparedSpans }], [0, length])
    .filter(({ layer }) => layer === PLAIN_LAYER)
    .map(({ start, end }) => [start, end]);
  return [
    { kind: "shared", spans: comparedSpans },
    { kind: "differs", spans: differences },
    { kind: "plain", spans: outsideSpans },
    getIgnoredLayer(reportDocument),
  ];
}

/** Returns the runs of one top layer within a span, also split at each of `breakOffsets`. */
function findSegments(layers, [spanStart, spanEnd], breakOffsets = new Set()) {
  const layerIndices = new Int32Array(spanEnd - spanStart).fill(-1);
  const toIndex = (offset) => Math.max(offset - spanStart, 0);
  layers.forEach(({ spans }, layerIndex) => {
    for (const [start, end] of spans) layerIndices.fill(layerIndex, toIndex(start), toIndex(end));
  });
  const segments = [];
  for (let start = spanStart, end = start + 1; end <= spanEnd; end++) {
    const layerIndex = layerIndices[start - spanStart];
    if (layerIndices[end - spanStart] === layerIndex && !breakOffsets.has(end)) continue;
    segments.push({ layer: layers[layerIndex] ?? PLAIN_LAYER, start, end });
    start = end;
  }
  return segments;
}

/** Whether `segment` is shared. The punctuation between ignored and differing text is not. */
const isSharedSegment = ({ layer, start, end }, textView) =>
  layer.kind === "shared" && /[^\p{P}\s\u200b]/u.test(textView.slice(start, end));
