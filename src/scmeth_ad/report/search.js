const {cluster, region, gene, chrom, start, end} = markers.data
const bare = (name) => name.toLowerCase().replace(/^chr/, "")
const test_of = (word) => {
  const place = word.match(/^(.+):([\d,]+)(?:[-–]([\d,]*))?$/)
  if (place) {
    const [from, to] = place.slice(2).map((number = "") => Number(number.replaceAll(",", "")))
    return (row) => bare(chrom[row]) == bare(place[1]) && from < end[row] && start[row] < Math.max(to, from + 1)
  }
  // A small number means a cluster, and not part of a position.
  if (/^\d{1,3}$/.test(word)) return (row) => parseInt(cluster[row]) == word
  return (row) => `cluster ${cluster[row]} ${region[row]} ${gene?.[row] ?? ""}`.toLowerCase().includes(word)
}
const tests = search.value_input.toLowerCase().split(/\s+/).map(test_of)
markers.selected.indices = []  // or else a hidden row may stay chosen
found.indices = [...region.keys()].filter((row) => tests.every((fits) => fits(row)))
