#include "server/base/hash_table.h"

void hash_table_add(struct hash_table *table, void *entry, uint32_t hash)
{
    struct hash_slot *slot = hash_table_home(table, hash);
    for (size_t at = hash; slot->entry != NULL;) {
        slot = hash_table_home(table, ++at);
    }
    slot->entry = entry;
    slot->hash = hash;
    table->entry_count++;
}

/* Closes the gap with any later entry whose search would otherwise stop at it. */
void hash_table_remove(struct hash_table *table, struct hash_slot *slot)
{
    const size_t mask = table->slot_count - 1;
    struct hash_slot *slots = table->slots;
    size_t gap = (size_t)(slot - slots);
    for (size_t at = (gap + 1) & mask; slots[at].entry != NULL; at = (at + 1) & mask) {
        if (((at - slots[at].hash) & mask) >= ((at - gap) & mask)) {
            slots[gap].entry = slots[at].entry;
            slots[gap].hash = slots[at].hash;
            gap = at;
        }
    }
    slots[gap].entry = NULL;
    table->entry_count--;
}

void hash_table_move(struct hash_table *table, struct hash_slot *slots, size_t slot_count)
{
    const struct hash_table old = *table;
    *table = (struct hash_table){.slots = slots, .slot_count = slot_count};
    for (size_t i = 0; i < old.slot_count; i++) {
        if (old.slots[i].entry != NULL) {
            hash_table_add(table, old.slots[i].entry, old.slots[i].hash);
        }
    }
}
