-- wrk's load on the price routes. Arguments: read or write, the number of keys, and the time in
-- microseconds, from which versions count up. Run with one thread, so that they rise.
local format, random = string.format, math.random

function init(args)
    local keys, version = tonumber(args[2]), tonumber(args[3])
    local protocol = " HTTP/1.1\r\nHost: " .. wrk.host .. ":" .. wrk.port .. "\r\n"
    math.randomseed(version % 2 ^ 31)
    if args[1] == "read" then
        local template = "GET /prices/%d" .. protocol .. "\r\n"
        request = function() return format(template, random(keys)) end
    else
        -- Spaces pad the key, so that every body has the same length.
        local body = '{"productId":%10d,"version":%16d,"price":17.90}'
        local template = "POST /prices" .. protocol .. "Content-Type: application/json\r\n"
            .. "Content-Length: " .. #format(body, 1, 1) .. "\r\n\r\n" .. body
        request = function()
            version = version + 1
            return format(template, random(keys), version)
        end
    end
end

function done(summary, latency)
    local errors = summary.errors
    print(format('{"requests":%d,"duration_us":%d,"p50_us":%d,"p99_us":%d,"refused":%d,"lost":%d}',
        summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
