const {cluster, region, gene} = markers.data
const words = search.value_input.toLowerCase().split(/\s+/)
// A small number means a cluster, and not part of a position.
const fits = (row) => (word) => /^\d{1,3}$/.test(word)
  ? parseInt(cluster[row]) == word
  : `cluster ${cluster[row]} ${region[row]} ${gene?.[row] ?? ""}`.toLowerCase().includes(word)
markers.selected.indices = []  // or else a hidden row may stay chosen
found.indices = [...region.keys()].filter((row) => words.every(fits(row)))
