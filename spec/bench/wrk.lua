-- Runs inside wrk, and prints its figures unrounded.
-- luacheck: globals done

function done(summary, latency)
  local failures = 0
  for _, count in pairs(summary.errors) do
    failures = failures + count
  end
  local figures = { summary.requests, summary.bytes, latency:percentile(50), failures }
  print("figures " .. table.concat(figures, " "))
end
