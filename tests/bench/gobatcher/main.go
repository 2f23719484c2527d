// Command gobatcher is the peer that Carpool is measured against: a batcher written by hand for
// the price table alone, with the same routes and the same version rule.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"runtime/debug"

	"github.com/jackc/pgx/v4/pgxpool"
)

func main() {
	database := flag.String("database", "", "PostgreSQL connection string")
	address := flag.String("listen", "127.0.0.1:0", "address to listen on")
	useGRPC := flag.Bool("grpc", false, "serve gRPC instead of HTTP")
	workers := flag.Int("workers", 2, "batches in flight, for reads and for writes each")
	flag.Parse()

	// The live heap is a few megabytes, so by default the collector would run all the time.
	debug.SetGCPercent(800)

	config, err := pgxpool.ParseConfig(*database)
	if err != nil {
		log.Fatal(err)
	}
	config.MaxConns = int32(2 * *workers)
	pool, err := pgxpool.ConnectConfig(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	prices := newStore(pool, *workers)
	if *useGRPC {
		log.Fatal(serveGRPC(listener, prices))
	}
	log.Fatal(serveHTTP(listener, prices))
}
