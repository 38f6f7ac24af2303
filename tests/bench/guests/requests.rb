# Serves one made-up request for ever, and writes the time of each reply and whether it is right.
require "json"

def serve(request)
  orders = JSON.parse(request)
  totals = orders.group_by { |order| order["region"] }.transform_values do |group|
    group.sum { |order| order["price"] * order["name"].scan(/\d/).size }
  end
  totals.sort_by { |_, total| -total }.map { |region, total| "#{region.upcase}=#{total}" }.join(",")
end

orders = (1..40).map { |n| { name: "order #{n * 7919}", region: "r#{n % 7}", price: n * 3 } }
request = JSON.generate(orders)
first = serve(request)
loop do
  outcome = serve(request) == first ? "ok" : "failed"
  $stderr.write("#{Process.clock_gettime(Process::CLOCK_REALTIME)} #{outcome}\n")
end
