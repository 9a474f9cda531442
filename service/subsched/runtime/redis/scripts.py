"""The checkpoint's layout in Redis, and the Lua scripts that change it atomically.

All of a fleet's keys start with `<prefix>:{<fleet>}:`, so they share a hash tag.

    meta                    hash: version, head, and size:<section> for each section
    section:<name>          hash: the entries
    loads                   sorted set: each load in progress, by when its hold lapses
    staged:<token>:<name>   hash, expiring: a section of a checkpoint that is not yet in force

Eviction takes whole keys, so a checkpoint is whole if every section has the size that `meta` gives it.
Lua cannot roll back. The `#!lua` line has a full Redis refuse a script before it starts; and a script removes the head
first and sets it last, so that one which fails half-way (on an ACL, say) leaves a checkpoint that reads as damaged.
A refusal is an error reply that starts with CONFLICT, DAMAGED, LOADING-HOLD or INCOMPLETE.
"""

# KEYS[1] is `meta`.
_COMMON = """
local meta = KEYS[1]
local base = string.sub(meta, 1, -5)
local loads = base .. 'loads'

local function refuse(reply) error({err = reply}) end

local function read_meta()
    local flat, fields, sizes = redis.pcall('HGETALL', meta), {}, {}
    for i = 1, #flat, 2 do
        local section = string.match(flat[i], '^size:(.*)')
        if section then sizes[section] = flat[i + 1] else fields[flat[i]] = flat[i + 1] end
    end
    return fields, sizes
end

local function check_size(key, section, size)
    local found = redis.pcall('HLEN', key)
    if found ~= tonumber(size) then
        refuse('DAMAGED the section ' .. section .. ' has ' .. (tonumber(found) or 0) .. ' entries, not ' .. size)
    end
end

local function check_whole(fields, sizes)
    if not fields.head then refuse('DAMAGED its head is missing') end
    for section, size in pairs(sizes) do check_size(base .. 'section:' .. section, section, size) end
end

local function check_version(fields, expected)
    if (fields.version or '') ~= expected then refuse('CONFLICT the stored version is not the expected one') end
end

local function now_ms()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function check_no_load()
    if redis.call('ZCOUNT', loads, now_ms(), '+inf') > 0 then refuse('LOADING-HOLD the checkpoint is being loaded') end
end

-- Strings travel joined, beside a MessagePack list of their lengths: that spares the client an argument for each.
local function run(command, key, lengths, joined)
    local strings, from = cmsgpack.unpack(lengths), 1
    for i, length in ipairs(strings) do
        strings[i] = string.sub(joined, from, from + length - 1)
        from = from + length
    end
    redis.call(command, key, unpack(strings))
end
"""


def _script(body: str, flags: str = "") -> str:
    return f"#!lua flags={flags}\n{_COMMON}{body}"


VERSION = _script("return read_meta().version", "no-writes")

HEAD = _script(
    """
local fields, sizes = read_meta()
if not fields.version then return nil end
check_whole(fields, sizes)
return fields.head
""",
    "no-writes",
)

SIZES = _script(
    """
local _, sizes = read_meta()
local found = {}
for section in pairs(sizes) do
    table.insert(found, {section, tonumber(redis.pcall('HLEN', base .. 'section:' .. section)) or 0})
end
return found
""",
    "no-writes",
)

# Checks the version, renews the hold, and gives the section's size. The hold is tiny, so a full Redis may take it.
HOLD = _script(
    """
local version, token, hold_ms, section = unpack(ARGV)
local fields, sizes = read_meta()
check_version(fields, version)
check_whole(fields, sizes)
redis.call('ZADD', loads, now_ms() + hold_ms, token)
redis.call('PEXPIRE', loads, hold_ms)
return tonumber(sizes[section]) or 0
""",
    "allow-oom",
)

# After the first three arguments come chunks: command, section, lengths, joined.
WRITE = _script(
    """
local expected, version, head = ARGV[1], ARGV[2], ARGV[3]
local fields, sizes = read_meta()
if fields.version == version then return check_whole(fields, sizes) end
check_version(fields, expected)
check_whole(fields, sizes)
check_no_load()
redis.call('HDEL', meta, 'head')
for i = 4, #ARGV, 4 do
    local section = ARGV[i + 1]
    local key = base .. 'section:' .. section
    if not sizes[section] then redis.call('UNLINK', key) end -- it may have outlived an evicted `meta`
    run(ARGV[i], key, ARGV[i + 2], ARGV[i + 3])
    sizes[section] = redis.call('HLEN', key)
    redis.call('HSET', meta, 'size:' .. section, sizes[section])
end
redis.call('HSET', meta, 'version', version, 'head', head)
"""
)

# After the first five arguments come all the sections, so that those staged earlier do not expire meanwhile.
STAGE = _script(
    """
local staged, lifetime_ms, section, lengths, joined = base .. ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
run('HSET', staged .. section, lengths, joined)
for i = 6, #ARGV do redis.call('PEXPIRE', staged .. ARGV[i], lifetime_ms) end
"""
)

# After the first four arguments come pairs: section, size. It frees more than it takes, so a full Redis may run it.
SWAP = _script(
    """
local staged, expected, version, head = base .. ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local fields, sizes = read_meta()
check_version(fields, expected)
check_no_load()
for i = 5, #ARGV, 2 do
    if redis.call('HLEN', staged .. ARGV[i]) ~= tonumber(ARGV[i + 1]) then
        refuse('INCOMPLETE the new checkpoint was evicted, or expired, while it was being written')
    end
end
redis.call('UNLINK', meta)
redis.call('HSET', meta, 'version', version)
for section in pairs(sizes) do redis.call('UNLINK', base .. 'section:' .. section) end
for i = 5, #ARGV, 2 do
    local key = base .. 'section:' .. ARGV[i]
    redis.call('UNLINK', key)
    if ARGV[i + 1] ~= '0' then
        redis.call('RENAME', staged .. ARGV[i], key)
        redis.call('PERSIST', key)
    end
    redis.call('HSET', meta, 'size:' .. ARGV[i], ARGV[i + 1])
end
redis.call('HSET', meta, 'head', head)
""",
    "allow-oom",
)
