"""Writes and reads prices on `carpoold --dev`, first a call at a time and then on the stream.

    protoc -I../../../proto --python_out=. --grpc_out=. \\
        --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" carpool.proto
    python3 prices.py [HOST:PORT]

CARPOOL_TOKEN holds the token, if the server wants one.
"""

import os
import sys

import carpool_pb2 as pb
import carpool_pb2_grpc
import grpc


def set_price(product: int, version: int, price: str) -> pb.UpdateRequest:
    fields = [
        pb.Field(name="productId", integer=product),
        pb.Field(name="version", integer=version),
        pb.Field(name="price", decimal=price),
    ]
    return pb.UpdateRequest(pipeline="prices", writes=[pb.Write(fields=fields)])


def get_price(product: int) -> pb.QueryRequest:
    key = pb.Row(fields=[pb.Field(integer=product)])
    return pb.QueryRequest(pipeline="prices", keys=[key], tag=product)


def show(answer: pb.Answer) -> str:
    if answer.status != pb.OK:
        return f"{pb.Status.Name(answer.status)}: {answer.message}"
    [result] = answer.results
    return str(result.rows[0].fields[0].decimal if result.rows else pb.Status.Name(result.status))


def main() -> None:
    address = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:5051"
    token = os.environ.get("CARPOOL_TOKEN")
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with grpc.insecure_channel(address) as channel:
        carpool = carpool_pb2_grpc.CarpoolStub(channel)
        print("write:", show(carpool.Update(set_price(101, 3, "17.90"), metadata=metadata)))
        print("older write:", show(carpool.Update(set_price(101, 2, "15.00"), metadata=metadata)))
        print("read:", show(carpool.Query(get_price(101), metadata=metadata)))

        # One message holds many requests. Their answers come in any order, with their tags.
        messages = [pb.StreamRequest(queries=[get_price(101), get_price(999)])]
        for response in carpool.Stream(iter(messages), metadata=metadata):
            for answer in response.answers:
                print(f"stream {answer.tag}:", show(answer))


if __name__ == "__main__":
    main()
