---@meta bridge.policy.native
-- The types of what csrc/bind/policy.c gives to the policy compiler.

---@class bridge.policy.native
---@field system bridge.core.system
---@field json bridge.core.json
---@field methods table<string, true>
---@field max_file_bytes integer
---@field pcall fun(action: function, ...: any): boolean, any it does not catch a spent budget
---@field find_caller fun(names: table<string, string>): string?, integer? its name and line
---@field is_hop_by_hop fun(name: string): boolean
---@field names_credential fun(name: string): boolean
---@field carries_token fun(name: string): boolean
---@field state table<string, string|number|boolean>
---@field to_json fun(value: any): string
---@field read_json fun(text: string, is_reply: boolean, is_first: boolean): any, string?
---@field reply_reader fun(text: string): fun(): any, string?
---@field running_request fun(): table? that of the hook that is running
---@field request_part fun(name: "headers"|"body"|"query"|"type"|"partial"): any of that request
---@field read_api fun(method: string, target: string): integer?, any, string, number waits for a reply
local native = {}

return native
