// Uses the client that @hey-api/openapi-ts generates. Arguments: URL, key, enrollment file, probe file.
import { openAsBlob } from "node:fs";
import { client } from "./voxseal/client.gen.ts";
import { enroll, verify } from "./voxseal/sdk.gen.ts";

const [baseUrl, auth, enrollmentPath, probePath] = process.argv.slice(2);
client.setConfig({ baseUrl, auth });

const path = { speaker_id: "john" };
const body = { audio: await openAsBlob(probePath) };
const speaker = await enroll({ path, body: { audio: [await openAsBlob(enrollmentPath)] } });
const verification = await verify({ path, body });
const missing = await verify({ path: { speaker_id: "nobody" }, body });
console.log(speaker.data?.status, verification.data?.verdict, missing.error?.code);
