// Checks an AsyncAPI document with the official parser: node check-asyncapi.mjs FILE
import { readFileSync } from "node:fs";
import { DiagnosticSeverity, Parser } from "@asyncapi/parser";

const { document, diagnostics } = await new Parser().parse(readFileSync(process.argv[2], "utf8"));
const errors = diagnostics.filter((diagnostic) => diagnostic.severity === DiagnosticSeverity.Error);
for (const error of errors) console.error(`${error.path.join(".")}: ${error.message}`);
if (!document || errors.length) process.exit(1);
for (const channel of document.channels()) console.log(channel.address());
