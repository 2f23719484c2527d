-- wrk's load on the pipeline `prices`. Arguments: read or write, the number of keys, the seconds to
-- run, the connections, the length of each list (0: no lists), and the size of each body (0: a
-- price instead). Run with one thread, so that versions rise.
local ffi = require("ffi")
ffi.cdef [[
    struct timeval { long seconds, microseconds; };
    int gettimeofday(struct timeval *now, void *zone);
    int getpid(void);
    int kill(int pid, int signal);
]]
local SIGINT = 2
local format, random = string.format, math.random
local keys, version, protocol
local clock = ffi.new("struct timeval")

local function now_us()
    ffi.C.gettimeofday(clock, nil)
    return tonumber(clock.seconds) * 1e6 + tonumber(clock.microseconds)
end

local function random_key()
    return random(keys)
end

-- As `scatter` in workloads.c: no key comes again before all the others have.
local function distinct_keys()
    local key, stride = random(keys), 2654435761 % keys
    return function()
        key = (key + stride) % keys
        return key + 1
    end
end

local function post(path, body)
    return format("POST %s%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
        path, protocol, #body, body)
end

local function list(length, item)
    local items = {}
    for place = 1, length do
        items[place] = item()
    end
    return "[" .. table.concat(items, ",") .. "]"
end

local function reads(next_key, length)
    if length > 0 then
        return function() return post("/prices/query", list(length, next_key)) end
    end
    return function() return format("GET /prices/%d%s\r\n", next_key(), protocol) end
end

local function writes(next_key, length, value_bytes)
    local value = string.rep("x", value_bytes)
    local template = value_bytes > 0 and '{"id":%d,"version":%d,"body":"%s"}'
        or '{"productId":%d,"version":%d,"price":17.90}'
    local function row()
        version = version + 1
        return format(template, next_key(), version, value)
    end
    return function() return post("/prices", length > 0 and list(length, row) or row()) end
end

-- A list answers 200 whatever became of its items.
local function check_list(status, _, body)
    if status < 400 and (body:find("null", 1, true) or body:find('"message"', 1, true)) then
        bad_lists = bad_lists + 1
    end
end

-- wrk counts in whole seconds, and leaves out what is under way at its end. So the run ends here
-- instead: once the time is up each connection sends nothing more, and the last one interrupts wrk.
local function lasting(seconds, connections, make)
    local is_checked, start_us = false, nil
    return function()
        if not is_checked then
            is_checked = true
            return make() -- wrk only checks this one
        end
        start_us = start_us or now_us()
        duration_us = now_us() - start_us
        if duration_us < seconds * 1e6 then
            return make()
        end
        connections = connections - 1
        if connections == 0 then
            wrk.thread:stop()
            ffi.C.kill(ffi.C.getpid(), SIGINT)
        end
        return ""
    end
end

function init(args)
    local length, value_bytes = tonumber(args[5]), tonumber(args[6])
    keys, version, bad_lists = tonumber(args[2]), now_us(), 0
    protocol = " HTTP/1.1\r\nHost: " .. wrk.host .. ":" .. wrk.port .. "\r\n"
    math.randomseed(version % 2 ^ 31)
    local next_key = length + value_bytes > 0 and distinct_keys() or random_key
    local make = (args[1] == "read" and reads or writes)(next_key, length, value_bytes)
    request = lasting(tonumber(args[3]), tonumber(args[4]), make)
    response = length > 0 and check_list or nil
end

local only_thread

function setup(thread)
    only_thread = thread
end

function done(summary, latency)
    local errors = summary.errors
    print(format('{"requests":%d,"duration_us":%d,"p50_us":%d,"p99_us":%d,"refused":%d,"lost":%d}',
        summary.requests, only_thread:get("duration_us"),
        latency:percentile(50), latency:percentile(99), errors.status + only_thread:get("bad_lists"),
        errors.connect + errors.read + errors.write + errors.timeout))
end
