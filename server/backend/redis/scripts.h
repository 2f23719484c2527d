/* What runs inside Redis, where each script is atomic.
 *
 * PREFIX:state is a hash.
 *   epoch     16 characters. An entry of any other does not count, so a new one forgets everything.
 *   run       of the Redis that made it: a restart or a failover may undo the last evictions.
 *   position  with a feed, how far the log has been followed with no gap,
 *   catalog   and under what DDL.
 *
 * PREFIX:HASH is an entry: the epoch and its rows' shape, 16 characters each, and then either "L"
 * and a lease, or "V", the key and its rows.
 *
 * Redis may drop any of these at any time, and that only ever costs a miss. Every script but the
 * fill takes the state as its first key, and the run and a fresh epoch as its first arguments. */
#pragma once

/* A full Redis refuses HSET, unless the script has written already, as even an idle HDEL does. */
#define SCRIPT_STATE                                                                      \
    "local state = redis.call('HMGET', KEYS[1], 'run', 'epoch', 'position', 'catalog')\n" \
    "local epoch = state[1] == ARGV[1] and state[2]\n"                                    \
    "local function set_state(...)\n"                                                     \
    "  redis.call('HDEL', KEYS[1], '')\n"                                                 \
    "  redis.call('HSET', KEYS[1], ...)\n"                                                \
    "end\n"

/* Then: a lease; the state's life in ms, or 0 if only a feed may keep it alive; an entry's life;
 * and the shape. Gives for each entry what follows its shape. A full Redis still gives its hits. */
#define SCRIPT_LOOK_UP                                                       \
    SCRIPT_STATE                                                             \
    "if not epoch then\n"                                                    \
    "  if ARGV[4] == '0' then return {} end\n"                               \
    "  epoch = ARGV[2]\n"                                                    \
    "  set_state('run', ARGV[1], 'epoch', epoch)\n"                          \
    "end\n"                                                                  \
    "local head = epoch .. ARGV[6]\n"                                        \
    "local found = redis.call('MGET', unpack(KEYS, 2))\n"                    \
    "for i, entry in ipairs(found) do\n"                                     \
    "  if entry and entry:sub(1, 32) == head then\n"                         \
    "    found[i] = entry:sub(33)\n"                                         \
    "  else\n"                                                               \
    "    found[i] = 'L' .. ARGV[3]\n"                                        \
    "    redis.pcall('SET', KEYS[i + 1], head .. found[i], 'PX', ARGV[5])\n" \
    "  end\n"                                                                \
    "end\n"                                                                  \
    "if ARGV[4] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[4]) end\n"   \
    "return found\n"

/* The shape, then for each entry its lease and what follows its "V", or "". An entry ends when its
 * lease would have, which began before the row was read, however late the fill arrives. */
#define SCRIPT_FILL                                                                          \
    "for i, key in ipairs(KEYS) do\n"                                                        \
    "  local entry = redis.call('GET', key)\n"                                               \
    "  if entry and entry:sub(17) == ARGV[1] .. 'L' .. ARGV[2 * i] then\n"                   \
    "    if ARGV[2 * i + 1] == '' then\n"                                                    \
    "      redis.call('DEL', key)\n"                                                         \
    "    else\n"                                                                             \
    "      redis.pcall('SET', key, entry:sub(1, 32) .. 'V' .. ARGV[2 * i + 1], 'KEEPTTL')\n" \
    "    end\n"                                                                              \
    "  end\n"                                                                                \
    "end\n"                                                                                  \
    "return 0\n"

#define SCRIPT_FORGET_ALL                             \
    SCRIPT_STATE                                      \
    "if epoch then set_state('epoch', ARGV[2]) end\n" \
    "return 0\n"

/* Then: a feed's first and last position as 20 digits each, its catalog digest, and the
 * state's life in ms. A feed that began after the state's position gets 0, and must wait: either
 * another replica closes the gap, or none is listening and the state expires. */
#define SCRIPT_VOUCH                                                                           \
    SCRIPT_STATE                                                                               \
    "if not epoch or state[4] ~= ARGV[5] then\n"                                               \
    "  set_state('run', ARGV[1], 'epoch', ARGV[2], 'position', ARGV[4], 'catalog', ARGV[5])\n" \
    "elseif state[3] < ARGV[3] then\n"                                                         \
    "  return 0\n"                                                                             \
    "elseif state[3] < ARGV[4] then\n"                                                         \
    "  set_state('position', ARGV[4])\n"                                                       \
    "end\n"                                                                                    \
    "redis.call('PEXPIRE', KEYS[1], ARGV[6])\n"                                                \
    "return 1\n"
