package main

import (
	"context"
	"net"

	"github.com/golang/protobuf/ptypes/wrappers"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// serveGRPC serves the smallest service that reads a price, which needs no generated code:
//
//	service Prices { rpc Get(google.protobuf.Int64Value) returns (google.protobuf.StringValue); }
func serveGRPC(listener net.Listener, prices *store) error {
	// Standing workers keep their grown stacks, and fixed windows save the pings that size them.
	server := grpc.NewServer(grpc.NumStreamWorkers(512), grpc.InitialWindowSize(1<<20),
		grpc.InitialConnWindowSize(1<<20))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Prices",
		HandlerType: (*any)(nil),
		Methods:     []grpc.MethodDesc{{MethodName: "Get", Handler: get}},
	}, prices)
	return server.Serve(listener)
}

func get(prices any, _ context.Context, decode func(any) error,
	_ grpc.UnaryServerInterceptor) (any, error) {
	var id wrappers.Int64Value
	if err := decode(&id); err != nil {
		return nil, err
	}
	switch price, found, err := prices.(*store).reads.send(id.Value, 0, "").wait(); {
	case err != nil:
		return nil, status.Error(codes.Unavailable, err.Error())
	case !found:
		return nil, status.Error(codes.NotFound, "no such product")
	default:
		return &wrappers.StringValue{Value: price}, nil
	}
}
