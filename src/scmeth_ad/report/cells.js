const {x, y, step, titles} = views[view.value]
const {codes, labels, palette, legend} = columns[color.value]
mapper.setv({palette, low: -0.5, high: palette.length - 0.5})
source.data = {
  x: Float32Array.from(x, (code) => code * step),
  y: Float32Array.from(y, (code) => code * step),
  code: codes,
  cell: JSON.parse(new TextDecoder().decode(names)),
  value: Array.from(codes, (code) => labels[code]),
}
key.text = legend
plot.below[0].axis_label = titles[0]
plot.left[0].axis_label = titles[1]
if (cb_obj === view) plot.reset.emit()
