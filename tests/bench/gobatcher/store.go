package main

import (
	"context"
	"encoding/binary"
	"sort"

	"github.com/jackc/pgx/v4"
	"github.com/jackc/pgx/v4/pgxpool"
)

const readSQL = `SELECT product_id, price::text FROM product_prices WHERE product_id = ANY($1)`

const writeSQL = `
INSERT INTO product_prices AS p (product_id, version, price, updated_at)
SELECT unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::text[])::numeric, now()
ON CONFLICT (product_id) DO UPDATE
SET version = excluded.version, price = excluded.price, updated_at = excluded.updated_at
WHERE p.version IS NULL OR p.version < excluded.version
RETURNING product_id`

type store struct {
	pool   *pgxpool.Pool
	reads  batcher
	writes batcher
}

func newStore(pool *pgxpool.Pool, workers int) *store {
	s := &store{pool: pool}
	s.reads = newBatcher(workers, s.read)
	s.writes = newBatcher(workers, s.write)
	return s
}

// byKey sorts by product, highest version first. Writers that lock in one order cannot deadlock.
type byKey []*call

func (b byKey) Len() int      { return len(b) }
func (b byKey) Swap(i, j int) { b[i], b[j] = b[j], b[i] }
func (b byKey) Less(i, j int) bool {
	if b[i].id != b[j].id {
		return b[i].id < b[j].id
	}
	return b[i].version > b[j].version
}

// from returns the rest of a sorted batch, starting at the first call for the current row.
func (b byKey) from(rows pgx.Rows) (int64, byKey) {
	id := int64(binary.BigEndian.Uint64(rows.RawValues()[0]))
	return id, b[sort.Search(len(b), func(i int) bool { return b[i].id >= id }):]
}

func (b byKey) startsKey(i int) bool {
	return i == 0 || b[i].id != b[i-1].id
}

// read fetches each product once.
func (s *store) read(calls []*call) error {
	batch := byKey(calls)
	sort.Sort(batch)
	ids := make([]int64, 0, len(batch))
	for i, c := range batch {
		if batch.startsKey(i) {
			ids = append(ids, c.id)
		}
	}
	rows, err := s.pool.Query(context.Background(), readSQL, ids)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		price := "null"
		if raw := rows.RawValues()[1]; raw != nil {
			price = string(raw)
		}
		for id, rest := batch.from(rows); len(rest) > 0 && rest[0].id == id; rest = rest[1:] {
			rest[0].price, rest[0].hit = price, true
		}
	}
	return rows.Err()
}

// write sends each product's highest version. The others are stale.
func (s *store) write(calls []*call) error {
	batch := byKey(calls)
	sort.Sort(batch)
	ids := make([]int64, 0, len(batch))
	versions := make([]int64, 0, len(batch))
	prices := make([]string, 0, len(batch))
	for i, c := range batch {
		if batch.startsKey(i) {
			ids = append(ids, c.id)
			versions = append(versions, c.version)
			prices = append(prices, c.price)
		}
	}
	rows, err := s.pool.Query(context.Background(), writeSQL, ids, versions, prices)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		_, rest := batch.from(rows)
		rest[0].hit = true
	}
	return rows.Err()
}
