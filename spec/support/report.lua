-- busted's output: failures in full, specs that take long, and one closing line.

local SLOW_SECONDS = 5

return function()
  local busted = require "busted"
  local handler = require "busted.outputHandlers.base"()

  busted.subscribe({ "test", "end" }, function(element)
    if (element.duration or 0) > SLOW_SECONDS then
      io.write(("%.0f s: %s\n"):format(element.duration, handler.getFullName(element)))
    end
    return nil, true
  end)

  busted.subscribe({ "exit" }, function()
    for _, list in ipairs { handler.failures, handler.errors } do
      for _, failure in ipairs(list) do
        io.write(
          ("\nFAILED: %s\n%s\n"):format(failure.name, tostring(failure.message):sub(1, 4000))
        )
      end
    end
    for _, pending in ipairs(handler.pendings) do
      io.write(("skipped: %s (%s)\n"):format(pending.name, pending.message))
    end
    local skipped = handler.pendingsCount > 0 and (", %d skipped"):format(handler.pendingsCount)
      or ""
    io.write(
      ("%d passed, %d failed%s\n"):format(
        handler.successesCount,
        handler.failuresCount + handler.errorsCount,
        skipped
      )
    )
    io.flush()
    return nil, true
  end)

  return handler
end
