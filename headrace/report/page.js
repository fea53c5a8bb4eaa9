for (const element of document.querySelectorAll(".chart")) {
  const figure = JSON.parse(element.nextElementSibling.textContent);
  const { traces, axis, scale, restarts } = figure;
  const range = figure.axis_type ? { type: figure.axis_type } : { rangemode: "tozero" };
  const grid = { gridcolor: "#e8ebee", zerolinecolor: "#c9cfd6", automargin: true };
  const scales = { share: { range: [0, 1.04], tickformat: ".0%" }, count: { rangemode: "tozero" } };
  const layout = {
    margin: { l: 44, r: 12, t: 8, b: 36 },
    font: { family: "system-ui, sans-serif", size: 11, color: "#47505a" },
    showlegend: false,
    hoverlabel: { namelength: -1 },
    xaxis: { ...grid, ...range, title: { text: axis, standoff: 4 } },
    yaxis: { ...grid, exponentformat: "SI", minexponent: 4, ...scales[scale] },
    shapes: restarts.map(({ at, colour }) => ({
      type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1,
      line: { color: colour, width: 1, dash: "dot" },
    })),
  };
  Plotly.newPlot(element, traces, layout, { responsive: true, displayModeBar: false });
}
