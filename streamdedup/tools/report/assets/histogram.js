// The slider, and above it the histogram of strengths, with one bar per percentage point.

/** Returns a multiple of 10 below the strength of each of `items`, which are sorted. */
const getAxisMinPercent = (items) =>
  Math.min(Math.floor(toPercent(items.at(-1)?.strength ?? 1) / 10) * 10, 90);

/** `tab.items` are all the pairs or documents, of which `searchResults` have the query. */
function updateHistogram(tab, searchResults, minPercent) {
  const axisMinPercent = getAxisMinPercent(tab.items);
  const counts = new Array(101).fill(0);
  for (const item of searchResults) counts[toPercent(item.strength)] += 1;
  const maxCount = Math.max(...counts);
  const bars = counts.slice(axisMinPercent).map((count, index) => {
    const percent = axisMinPercent + index;
    const bar = createElement(percent < minPercent ? "div.bar.below" : "div.bar");
    // The scale is the square root, because exact copies usually far outnumber the other pairs.
    bar.style.height = count ? `max(3px, ${100 * Math.sqrt(count / maxCount)}%)` : "0";
    bar.title = `${percent}%: ${formatCount(count, tab.itemNoun)}`;
    return bar;
  });
  getElement("histogram").replaceChildren(...bars);

  const sliderPercent = Math.max(minPercent, axisMinPercent);
  const passingCount = counts.slice(minPercent).reduce((sum, count) => sum + count);
  Object.assign(getElement("threshold"), { min: axisMinPercent, value: sliderPercent });
  getElement("axis-min").textContent = `${axisMinPercent}%`;
  getElement("min-percent").value = `${sliderPercent}%`;
  getElement("strength-label").textContent = tab.strengthLabel;
  getElement("passing").textContent =
    `${formatNumber(passingCount)} of ${formatCount(tab.items.length, tab.itemNoun)}`;
}
