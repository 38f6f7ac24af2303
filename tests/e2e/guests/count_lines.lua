-- Runs a script under Lua's own line hook, and writes "FILE LINE COUNT" to standard error.
local counts = {}
local function count(_, line)
  local source = debug.getinfo(2, "S").source
  counts[source] = counts[source] or {}
  counts[source][line] = (counts[source][line] or 0) + 1
end

local create, wrap = coroutine.create, coroutine.wrap
local function hooked(body)
  return function(...)
    debug.sethook(count, "l")
    return body(...)
  end
end
function coroutine.create(body) return create(hooked(body)) end
function coroutine.wrap(body) return wrap(hooked(body)) end

local script = assert(loadfile(arg[1]))
debug.sethook(count, "l")
script(select(2, ...))
debug.sethook()
for source, lines in pairs(counts) do
  for line, times in pairs(source ~= "@" .. arg[0] and lines or {}) do
    io.stderr:write(source:sub(2), " ", line, " ", times, "\n")
  end
end
