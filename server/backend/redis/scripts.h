/* What runs inside Redis, where each script is atomic.
 *
 *   PREFIX:state  a hash. `epoch` is 16 characters; an entry from any other epoch does not count,
 * so a new one forgets everything. `run` is the run of Redis that made it, since after a restart or
 * a failover the last evictions may be undone. With a feed, `position` says how far the log has
 * been followed with no gap, and `catalog` under what DDL. PREFIX:HASH   the epoch, then "L" and a
 * lease, or "V", the key and its rows.
 *
 * Redis may drop any of these at any time, and that only ever costs a miss. Every script but the
 * fill takes the state as its first key, and the run and a fresh epoch as its first arguments. */
#pragma once

#define SCRIPT_STATE                                                                      \
    "local state = redis.call('HMGET', KEYS[1], 'run', 'epoch', 'position', 'catalog')\n" \
    "local epoch = state[1] == ARGV[1] and state[2]\n"

/* Then: a lease, and the state's life in ms, or 0 if only a feed may keep it alive; a lease's life.
 * Gives for each entry what follows its epoch. A full Redis still gives its hits. */
#define SCRIPT_LOOK_UP                                                        \
    SCRIPT_STATE                                                              \
    "if not epoch then\n"                                                     \
    "  if ARGV[4] == '0' then return {} end\n"                                \
    "  epoch = ARGV[2]\n"                                                     \
    "  redis.call('HSET', KEYS[1], 'run', ARGV[1], 'epoch', epoch)\n"         \
    "end\n"                                                                   \
    "local found = redis.call('MGET', unpack(KEYS, 2))\n"                     \
    "for i, entry in ipairs(found) do\n"                                      \
    "  if entry and entry:sub(1, 16) == epoch then\n"                         \
    "    found[i] = entry:sub(17)\n"                                          \
    "  else\n"                                                                \
    "    found[i] = 'L' .. ARGV[3]\n"                                         \
    "    redis.pcall('SET', KEYS[i + 1], epoch .. found[i], 'PX', ARGV[5])\n" \
    "  end\n"                                                                 \
    "end\n"                                                                   \
    "if ARGV[4] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[4]) end\n"    \
    "return found\n"

/* The entries' life in ms, then for each entry its lease and what follows its "V", or "". */
#define SCRIPT_FILL                                                                              \
    "for i, key in ipairs(KEYS) do\n"                                                            \
    "  local entry = redis.call('GET', key)\n"                                                   \
    "  if entry and entry:sub(17) == 'L' .. ARGV[2 * i] then\n"                                  \
    "    if ARGV[2 * i + 1] == '' then\n"                                                        \
    "      redis.call('DEL', key)\n"                                                             \
    "    else\n"                                                                                 \
    "      redis.pcall('SET', key, entry:sub(1, 16) .. 'V' .. ARGV[2 * i + 1], 'PX', ARGV[1])\n" \
    "    end\n"                                                                                  \
    "  end\n"                                                                                    \
    "end\n"                                                                                      \
    "return 0\n"

#define SCRIPT_FORGET_ALL                                               \
    SCRIPT_STATE                                                        \
    "if epoch then redis.call('HSET', KEYS[1], 'epoch', ARGV[2]) end\n" \
    "return 0\n"

/* Then: a feed's first and last position as 20 digits each, its catalog digest, and the
 * state's life in ms. A feed that began after the state's position gets 0, and must wait: either
 * another replica closes the gap, or none is listening and the state expires. */
#define SCRIPT_VOUCH                                                                         \
    SCRIPT_STATE                                                                             \
    "if not epoch or state[4] ~= ARGV[5] then\n"                                             \
    "  redis.call('HSET', KEYS[1], 'run', ARGV[1], 'epoch', ARGV[2], 'position', ARGV[4],\n" \
    "             'catalog', ARGV[5])\n"                                                     \
    "elseif state[3] < ARGV[3] then\n"                                                       \
    "  return 0\n"                                                                           \
    "elseif state[3] < ARGV[4] then\n"                                                       \
    "  redis.call('HSET', KEYS[1], 'position', ARGV[4])\n"                                   \
    "end\n"                                                                                  \
    "redis.call('PEXPIRE', KEYS[1], ARGV[6])\n"                                              \
    "return 1\n"
