const [row] = markers.selected.indices
if (row === undefined) return
const {cluster, region, gene, start, end, first, step} = markers.data
const lines = titles.map((title, k) =>
  Array.from({length: n}, (_, i) => (
    {x: first[row] + i * step[row], y: rates[(row * titles.length + k) * n + i] / 2000, color: curves.data.color[k], cluster: title}
  )).filter(({y}) => y >= 0))
const pick = (field) => lines.map((line) => line.map((point) => point[field]))
curves.data = {...curves.data, xs: pick("x"), ys: pick("y"), width: titles.map((title) => title == cluster[row] ? 3 : 1)}
points.data = Object.fromEntries(["x", "y", "color", "cluster"].map((field) => [field, pick(field).flat()]))
box.setv({left: start[row], right: end[row]})
heading.text = `${region[row]}${gene?.[row] ? `, near ${gene[row]}` : ""}: a marker of cluster ${cluster[row]}`
plot.reset.emit()
