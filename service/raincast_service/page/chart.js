const styles = getComputedStyle(document.documentElement);
export const colour = (name) => styles.getPropertyValue(`--${name}`);

/** A uPlot chart that follows the width of its holder. */
export function chart(holder, { x, y, ...options }) {
  const font = `11px ${styles.fontFamily}`;
  const axis = { font, labelFont: font, labelSize: 16, stroke: colour("muted"), ticks: { show: false }, gap: 6 };
  const grid = { stroke: colour("line"), width: 1 };
  const size = () => ({ width: holder.clientWidth, height: 190 });
  const plot = new uPlot(
    {
      ...size(),
      legend: { show: false },
      cursor: { show: false },
      padding: [10, 16, 0, 0],
      axes: [{ ...axis, size: 24, grid: { show: false }, ...x }, { ...axis, size: 32, grid, ...y }],
      ...options,
    },
    options.series.map(() => []),
    holder,
  );
  new ResizeObserver(() => holder.clientWidth && plot.setSize(size())).observe(holder);
  return plot;
}

export const line = (name, dash) => ({
  stroke: colour(name),
  width: 2,
  dash,
  points: { show: true, size: 4, fill: colour(name) },
});
