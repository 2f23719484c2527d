// Writes and reads prices on `carpoold --dev`, first a call at a time and then on the stream.
//
//     npm ci && cp ../../../proto/carpool.proto .
//     node prices.mjs [HOST:PORT]
//
// CARPOOL_TOKEN holds the token, if the server wants one.
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

// 64-bit integers come as strings, since a JavaScript number would round them.
const options = { longs: String, enums: String, defaults: true };
const definition = loader.loadSync(fileURLToPath(new URL("carpool.proto", import.meta.url)), options);
const { Carpool } = grpc.loadPackageDefinition(definition).carpool.v1;

function setPrice(product, version, price) {
  const fields = [
    { name: "productId", integer: product },
    { name: "version", integer: version },
    { name: "price", decimal: price },
  ];
  return { pipeline: "prices", writes: [{ fields }] };
}

function getPrice(product) {
  return { pipeline: "prices", keys: [{ fields: [{ integer: product }] }], tag: product };
}

function show(answer) {
  if (answer.status !== "OK") {
    return `${answer.status}: ${answer.message}`;
  }
  const [result] = answer.results;
  return result.rows[0]?.fields[0].decimal ?? result.status;
}

const carpool = new Carpool(process.argv[2] ?? "127.0.0.1:5051", grpc.credentials.createInsecure());
const metadata = new grpc.Metadata();
if (process.env.CARPOOL_TOKEN) {
  metadata.set("authorization", `Bearer ${process.env.CARPOOL_TOKEN}`);
}
const update = promisify(carpool.update).bind(carpool);
const query = promisify(carpool.query).bind(carpool);

console.log("write:", show(await update(setPrice(101, 3, "17.90"), metadata)));
console.log("older write:", show(await update(setPrice(101, 2, "15.00"), metadata)));
console.log("read:", show(await query(getPrice(101), metadata)));

// One message holds many requests. Their answers come in any order, with their tags.
const stream = carpool.stream(metadata);
stream.end({ queries: [getPrice(101), getPrice(999)] });
for await (const response of stream) {
  for (const answer of response.answers) {
    console.log(`stream ${answer.tag}:`, show(answer));
  }
}
carpool.close();
