-- Seeded choices for property specs. Every run makes the same ones.

local random = {}

function random.seed(number)
  math.randomseed(number)
end

function random.pick(list)
  return list[math.random(#list)]
end

function random.one_in(count)
  return math.random(count) == 1
end

--- Between `least` and `most` results of `make`.
function random.list(least, most, make)
  local list = {}
  for index = 1, math.random(least, most) do
    list[index] = make(index)
  end
  return list
end

--- Between `least` and `most` of `pieces`, joined.
function random.text(least, most, pieces)
  return table.concat(random.list(least, most, function()
    return random.pick(pieces)
  end))
end

return random
