#include "server/backend/feed/watch.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "server/base/memory.h"

enum {
    /* Past this many keys that the engine has not taken, it is told to forget everything. */
    MOST_POSTED_KEYS = 1 << 16,
};

void mailbox_lock(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
}

void mailbox_unlock(struct mailbox *mailbox)
{
    pthread_mutex_unlock(&mailbox->lock);
    eventfd_write(mailbox->news_descriptor, 1);
}

void watch_post_row(struct watch *watch, uint64_t hash)
{
    struct buffer *hashes = &watch->news.hashes;
    if (hashes->size / sizeof hash >= MOST_POSTED_KEYS) {
        watch_post_all(watch);
    } else if (!watch->news.forgets_all) {
        buffer_append(hashes, &hash, sizeof hash);
        memory_require(!hashes->failed);
    }
}

void watch_post_all(struct watch *watch)
{
    watch->news.forgets_all = true;
    buffer_clear(&watch->news.hashes);
}

void watch_post_mark(struct watch *watch, const struct feed_mark *mark)
{
    watch->news.has_mark = true;
    watch->news.mark = *mark;
}

void watch_post_loss(struct watch *watch)
{
    watch->news.is_lost = true;
    watch->news.has_mark = false;
}

static void deliver(struct cache *cache, const struct news *news)
{
    if (news->is_lost) {
        cache_lose_feed(cache);
    }
    if (news->forgets_all) {
        cache_forget_all(cache);
    }
    const uint64_t *hashes = (const uint64_t *)news->hashes.data;
    for (size_t i = 0; i < news->hashes.size / sizeof *hashes; i++) {
        cache_forget_row(cache, hashes[i]);
    }
    if (news->has_mark) {
        cache_hear_feed(cache, &news->mark);
    }
}

void mailbox_deliver(struct mailbox *mailbox)
{
    eventfd_t count = 0;
    eventfd_read(mailbox->news_descriptor, &count);
    for (struct watch *watch = mailbox->watches; watch < mailbox->watches + mailbox->watch_count;
         watch++) {
        pthread_mutex_lock(&mailbox->lock);
        struct news news = watch->news;
        watch->news = (struct news){0};
        pthread_mutex_unlock(&mailbox->lock);
        deliver(watch->subject.cache, &news);
        buffer_free(&news.hashes);
    }
}

static int compare_relations(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

void watch_sort_relations(struct watch *watch)
{
    const struct buffer *relations = &watch->relations;
    memory_require(!relations->failed);
    if (relations->size > 0) {
        qsort(relations->data, relations->size / sizeof(uint32_t), sizeof(uint32_t),
              compare_relations);
    }
}

bool watch_has_relation(const struct watch *watch, uint32_t relation)
{
    const struct buffer *relations = &watch->relations;
    return relations->size > 0 &&
           bsearch(&relation, relations->data, relations->size / sizeof relation, sizeof relation,
                   compare_relations) != NULL;
}
