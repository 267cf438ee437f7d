// The table that compares two records: a row per field, with both values and the field's score.

/** Whether `pair` was scored field by field, and has the text of both of its records. */
const isRecordPair = ({ copy, source }) =>
  [copy, source].every(({ content }) => content?.fieldOffsets.length);

/** Returns a cell for each field of `side`, or null where its value is blank. */
function renderValueCells(side, isPrint) {
  const { text, fieldOffsets } = side.reportDocument.content;
  const textView = createTextView(text);
  const layers = getComparisonLayers(side, textView.length);
  return toSpans(fieldOffsets).map((span) =>
    textView.slice(...span).trim()
      ? createElement("td.value", renderText(textView, layers, { span, isPrint }))
      : null,
  );
}

function renderFieldRow(name, valueCells, score) {
  const header = createElement("th", renderName(name));
  header.scope = "row";
  return createElement(
    "tr",
    header,
    valueCells.map(
      (cell) => cell ?? createElement("td.value", createElement("em.quiet", "missing")),
    ),
    score === undefined
      ? createElement("td.score.quiet", "no score")
      : createElement("td.score", formatPercent(score)),
  );
}

function renderFieldTable(pair, isPrint) {
  const sides = [pair.source, pair.copy].map((reportDocument) => getSide(pair, reportDocument));
  const columns = sides.map((side) => renderValueCells(side, isPrint));
  const scoreByName = new Map(Object.entries(pair.fieldScores ?? {}));
  const rows = data.fieldNames.map((name, index) => {
    const valueCells = columns.map((cells) => cells[index]);
    // The first field is the title, which most records do not have.
    const isVisible = index > 0 || valueCells.some(Boolean);
    return isVisible && renderFieldRow(name, valueCells, scoreByName.get(name));
  });
  const headerRow = createElement(
    "tr",
    createElement("th.field-name", createElement("span.caption", "Field")),
    sides.map(({ reportDocument, role }) =>
      createElement("th.value", renderHeading(reportDocument, role, true)),
    ),
    createElement("th.score", createElement("span.caption", "Score")),
  );
  const table = createElement(
    "table",
    createElement("thead", headerRow),
    createElement("tbody", rows),
  );
  return createElement("div.fields", table);
}
