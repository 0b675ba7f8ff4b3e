local conform = require "spec.conformance.init"
local providers = require "spec.support.providers"

conform(providers.none)
conform(providers.namespaces)
conform(providers.fallback)
