-- Prices made-up orders, as many for each line of input as that line says.
local Basket = {}
Basket.__index = Basket

function Basket:total()
  local sum = 0
  for _, item in ipairs(self.items) do
    sum = sum + item.price * item.count
  end
  return sum
end

local function parse(text)
  local items = {}
  for name, count in text:gmatch("(%a+)=(%d+)") do
    items[#items + 1] = {price = #name * 3, count = tonumber(count)}
  end
  if #items == 0 then
    error("an empty order")
  end
  return setmetatable({items = items}, Basket)
end

local function price(text)
  return parse(text):total()
end

local next_order = coroutine.wrap(function()
  for n = 1, math.huge do
    coroutine.yield(n % 10 == 0 and "" or ("tea=%d,biscuits=%d"):format(n % 3, n % 5))
  end
end)

local function serve(count)
  local takings = 0
  for _ = 1, count do
    local ok, total = pcall(price, next_order())
    takings = takings + (ok and total or 0)
  end
  return takings
end

io.stdout:setvbuf("line")
while true do
  local count = io.read("n")
  if not count then
    break
  end
  print(serve(count))
end
