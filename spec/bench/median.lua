return function(figures)
  local sorted = { table.unpack(figures) }
  table.sort(sorted)
  return (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
end
