-- Prints the figures and their ratios as Markdown. `samples[key][measure]` holds one figure for
-- each round.

local median = require "spec.bench.median"

local report = {}

local function print_row(cells)
  print("| " .. table.concat(cells, " | ") .. " |")
end

local function print_head(cells)
  print()
  print_row(cells)
  print(("|---"):rep(#cells) .. "|")
end

local function with_commas(number)
  return (("%.0f"):format(number):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

local function in_unit(scale, unit)
  return function(figure)
    figure = figure * scale
    return (figure < 100 and ("%.1f"):format(figure) or with_commas(figure)) .. unit
  end
end

local microseconds, mebibytes = in_unit(1e6, " µs"), in_unit(2 ^ -20, " MiB")
local SHOWN = {
  cpu = microseconds,
  latency = microseconds,
  rate = with_commas,
  memory = mebibytes,
  up = in_unit(2 ^ -20, " MiB/s"),
  down = in_unit(2 ^ -20, " MiB/s"),
  start = in_unit(1e3, " ms"),
  idle = function(share)
    return ("%.3f%%"):format(100 * share)
  end,
}

function report.relays(rows, samples)
  print_head { "Relay", "CPU per request", "Requests a second", "Median latency", "Peak memory" }
  for _, row in ipairs(rows) do
    local cells = { row.title or row.variant }
    for index, measure in ipairs { "cpu", "rate", "latency", "memory" } do
      local figures = samples[row.key][measure]
      cells[index + 1] = figures and SHOWN[measure](median(figures)) or ""
    end
    if samples[row.key].cpu then
      print_row(cells)
    end
  end
end

--- The machine drifts, so each ratio is taken within one round.
local function compare(target, samples)
  local measure = target.measure
  local ours = samples[target.of] and samples[target.of][measure]
  if not ours or not target.to then
    return ours and median(ours), ours and SHOWN[measure](median(ours))
  end
  local theirs = samples[target.to] and samples[target.to][target.to_measure or measure]
  if not theirs then
    return nil
  end
  local ratios = {}
  for round = 1, #ours do
    ratios[round] = ours[round] / theirs[round]
  end
  local shown = "%.2f (%.2f to %.2f)"
  return median(ratios),
    shown:format(median(ratios), math.min(table.unpack(ratios)), math.max(table.unpack(ratios))),
    SHOWN[measure](median(ours)) .. " to " .. SHOWN[measure](median(theirs))
end

--- A target has a `title`, a `measure` `of` one row, perhaps divided by that of another (`to`, and
--- `to_measure` if it differs), and a bound: `most` or `least`.
function report.targets(targets, samples)
  print_head { "Measure", "Figures", "Ratio (range)", "Target", "Met" }
  for _, target in ipairs(targets) do
    local value, shown, figures = compare(target, samples)
    if value then
      local bound = target.most or target.least
      print_row {
        target.title,
        figures or shown,
        figures and shown or "",
        (target.most and "at most " or "at least ")
          .. (figures and bound or SHOWN[target.measure](bound)),
        (target.most and value <= bound or target.least and value >= bound) and "yes" or "**no**",
      }
    end
  end
end

return report
