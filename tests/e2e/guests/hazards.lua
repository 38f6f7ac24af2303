-- For each line of input, goes through all that can confuse a hook, and prints what it saw.
local function fail(depth)
  if depth == 0 then error({code = 7}) end
  return (fail(depth - 1))
end

local function countdown(n)
  if n == 0 then return "done" end
  return countdown(n - 1)
end

local function pack(...)
  return select("#", ...), ...
end

local function recurse(n)
  if n == 0 then return 0 end
  return 1 + recurse(n - 1)
end

local function closer()
  return setmetatable({}, {__close = function()
    countdown(1)
  end})
end

local function step(n)
  local ok = pcall(function()
    coroutine.yield(n)
    fail(1)
  end)
  return ok
end

local old = coroutine.wrap(function()
  local inner = coroutine.wrap(function()
    for n = 1, math.huge do step(n) end
  end)
  while true do
    coroutine.yield(inner())
  end
end)

local function round()
  print(pcall(fail, 3) or select(2, xpcall(fail, function(e) return e.code end, 2)))
  print(countdown(5), recurse(3), pack(nil, 2.5, "x"))
  print(old(), old())
  local words = {"pear", "fig", "apple"}
  table.sort(words, function(a, b)
    return #a < #b
  end)
  local suspended = coroutine.create(function()
    local guard <close> = closer()
    coroutine.yield(table.concat(words, " "))
  end)
  print(coroutine.resume(suspended))
  print(coroutine.close(suspended), coroutine.resume(suspended))
  print(coroutine.resume(coroutine.running()))
  print(pcall(function()
    coroutine.wrap(function()
      local guard <close> = closer()
      error("inside")
    end)()
  end))
  print(pcall(coroutine.close, coroutine.running()))
  print(pcall(coroutine.resume, 1))
  for i = 1, 3 do local _ = i end
end

io.stdout:setvbuf("line")
old()
print("ready")
while io.read() do
  round()
  print("end of round")
end
