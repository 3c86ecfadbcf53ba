// Each chart's figure is the JSON that follows it.
const touch = matchMedia("(pointer: coarse)").matches;

function draw(chart) {
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  // On a touch screen a drag must scroll the page, not zoom the chart.
  if (touch) layout.dragmode = false;
  // The buttons are listed, so that none that uploads a chart can appear.
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  const config = { responsive: true, displaylogo: false, typesetMath: false, modeBarButtons };
  if (touch) config.displayModeBar = false;
  return Plotly.newPlot(chart, data, layout, config);
}

// A folded chart has no size until it is opened.
function drawVisible() {
  const waiting = [...document.querySelectorAll(".chart:not(.js-plotly-plot)")];
  return Promise.all(waiting.filter((chart) => !chart.closest("details:not([open])")).map(draw));
}

document.addEventListener("toggle", drawVisible, true);
drawVisible().then(() => document.body.classList.add("drawn"));
