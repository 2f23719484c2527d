// Writes and reads prices on `carpoold --dev`, first a call at a time and then on the stream.
//
//	protoc -I../../../proto --go_out=plugins=grpc,import_path=main:. carpool.proto
//	GO111MODULE=off GOPATH=/usr/share/gocode go run . [HOST:PORT]
//
// That is with Debian's protoc-gen-go-1-3 and golang-google-grpc-dev.
// CARPOOL_TOKEN holds the token, if the server wants one.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

func setPrice(product, version int64, price string) *UpdateRequest {
	fields := []*Field{
		{Name: "productId", Value: &Field_Integer{product}},
		{Name: "version", Value: &Field_Integer{version}},
		{Name: "price", Value: &Field_Decimal{price}},
	}
	return &UpdateRequest{Pipeline: "prices", Writes: []*Write{{Fields: fields}}}
}

func getPrice(product int64) *QueryRequest {
	key := &Row{Fields: []*Field{{Value: &Field_Integer{product}}}}
	return &QueryRequest{Pipeline: "prices", Keys: []*Row{key}, Tag: uint64(product)}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func show(answer *Answer, err error) string {
	check(err)
	if answer.Status != Status_OK {
		return fmt.Sprintf("%v: %s", answer.Status, answer.Message)
	}
	result := answer.Results[0]
	if len(result.Rows) == 0 {
		return result.Status.String()
	}
	return result.Rows[0].Fields[0].GetDecimal()
}

// One message holds many requests. Their answers come in any order, with their tags.
func readOnStream(ctx context.Context, carpool CarpoolClient) {
	stream, err := carpool.Stream(ctx)
	check(err)
	check(stream.Send(&StreamRequest{Queries: []*QueryRequest{getPrice(101), getPrice(999)}}))
	check(stream.CloseSend())
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			return
		}
		check(err)
		for _, answer := range response.Answers {
			fmt.Printf("stream %d: %s\n", answer.Tag, show(answer, nil))
		}
	}
}

func main() {
	address := "127.0.0.1:5051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	ctx := context.Background()
	if token := os.Getenv("CARPOOL_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	connection, err := grpc.Dial(address, grpc.WithInsecure())
	check(err)
	defer connection.Close()

	carpool := NewCarpoolClient(connection)
	fmt.Println("write:", show(carpool.Update(ctx, setPrice(101, 3, "17.90"))))
	fmt.Println("older write:", show(carpool.Update(ctx, setPrice(101, 2, "15.00"))))
	fmt.Println("read:", show(carpool.Query(ctx, getPrice(101))))
	readOnStream(ctx, carpool)
}
