package main

import (
	"runtime"
	"sync"
)

const (
	batchSize = 1024
	capacity  = 65536
)

// A call is one read or write. Its caller owns it, except between send and wait.
type call struct {
	id      int64
	version int64
	price   string // given by a write, found by a read
	hit     bool   // the read found its row, or the write's version won
	err     error
	done    chan struct{}
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

// A batcher lets the calls that are queued when a worker comes free share one statement.
type batcher chan *call

func newBatcher(workers int, execute func([]*call) error) batcher {
	queue := make(batcher, capacity)
	for i := 0; i < workers; i++ {
		go queue.work(execute)
	}
	return queue
}

func (queue batcher) send(id, version int64, price string) *call {
	c := calls.Get().(*call)
	*c = call{id: id, version: version, price: price, done: c.done}
	queue <- c
	return c
}

func (c *call) wait() (price string, hit bool, err error) {
	<-c.done
	defer calls.Put(c)
	return c.price, c.hit, c.err
}

func (queue batcher) work(execute func([]*call) error) {
	batch := make([]*call, 0, batchSize)
	for first := range queue {
		// A woken worker runs next, ahead of handlers that are about to queue their own calls.
		runtime.Gosched()
		batch = queue.drain(append(batch[:0], first))
		err := execute(batch)
		for _, c := range batch {
			c.err = err
			c.done <- struct{}{}
		}
	}
}

func (queue batcher) drain(batch []*call) []*call {
	for len(batch) < batchSize {
		select {
		case c := <-queue:
			batch = append(batch, c)
		default:
			return batch
		}
	}
	return batch
}
