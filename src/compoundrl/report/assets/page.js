// Draws each chart from the JSON that follows it, in the reader's theme.
const touch = matchMedia("(pointer: coarse)").matches;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const themeButton = document.getElementById("theme");
const darkColours = JSON.parse(themeButton.dataset.dark);
let dark;

// A colour is "#rrggbb", perhaps with an opacity after it.
function darkened(value, isColour) {
  if (typeof value === "string") return isColour ? value.replace(/^#\w{6}/, (hex) => darkColours[hex] ?? hex) : value;
  if (Array.isArray(value)) return value.map((item) => darkened(item, isColour));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, darkened(item, key.includes("color"))]));
}

function draw(chart) {
  const written = JSON.parse(chart.nextElementSibling.textContent);
  const figure = dark ? darkened(written) : written;
  // The buttons are listed, so that none that uploads a chart can appear.
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  const config = { responsive: true, displaylogo: false, typesetMath: false, showTips: false, modeBarButtons };
  if (touch) {
    // A drag must scroll the page.
    figure.layout.dragmode = false;
    config.displayModeBar = false;
  }
  return figure.time ? drawInTime(chart, figure, config) : Plotly.newPlot(chart, figure.data, figure.layout, config);
}

// A folded chart has no size until it is opened.
function drawVisible() {
  const waiting = [...document.querySelectorAll(".chart:not(.js-plotly-plot)")];
  return Promise.all(waiting.filter((chart) => !chart.closest("details:not([open])")).map(draw));
}

function setTheme(isDark) {
  dark = isDark;
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
  themeButton.textContent = dark ? "Light theme" : "Dark theme";
  themeButton.hidden = false;
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.purge(chart);
    chart.classList.remove("js-plotly-plot");
  }
  return drawVisible();
}

document.addEventListener("toggle", drawVisible, true);
themeButton.addEventListener("click", () => setTheme(!dark));
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
setTheme(prefersDark.matches).then(() => document.body.classList.add("drawn"));
