-- For wrk: writes the time of each reply and whether it is right, then one line for each error.
local ffi = require("ffi")
ffi.cdef([[
    struct timespec { long seconds, nanoseconds; };
    int clock_gettime(int clock, struct timespec *time);
]])
local now = ffi.new("struct timespec")
local first_body

local function note(outcome)
    ffi.C.clock_gettime(0, now)
    io.stderr:write(string.format("%d.%09d %s\n", tonumber(now.seconds),
                                  tonumber(now.nanoseconds), outcome))
end

function response(status, _, body)
    first_body = first_body or body
    note(status == 200 and body == first_body and "ok" or "failed")
end

function done(summary)
    local errors = summary.errors
    for _ = 1, errors.connect + errors.read + errors.write + errors.timeout do
        note("failed")
    end
end
