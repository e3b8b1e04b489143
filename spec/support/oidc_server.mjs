// oidc-provider with one client, over TLS on loopback. Its arguments are the folder that has the package, the
// port, the certificate and its key.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

const [peers, port, certificate, key] = process.argv.slice(2);
const { default: Provider } = await import(`${peers}/node_modules/oidc-provider/lib/index.js`);
const provider = new Provider(`https://api.test:${port}`, {
  clients: ["basic", "post"].map((way) => ({
    client_id: way, client_secret: process.env.CLIENT_SECRET, grant_types: ["client_credentials"], redirect_uris: [],
    response_types: [], scope: "read write", token_endpoint_auth_method: `client_secret_${way}`,
  })),
  scopes: ["read", "write"],
  ttl: { ClientCredentials: 321 },
  features: { clientCredentials: { enabled: true }, revocation: { enabled: true }, devInteractions: { enabled: false } },
});
const serve = provider.callback();
createServer({ cert: readFileSync(certificate), key: readFileSync(key) }, async (request, response) => {
  if (request.url !== "/resource") return serve(request, response);
  const value = request.headers.authorization.replace("Bearer ", "");
  const token = await provider.ClientCredentials.find(value);
  console.log(`token ${value}`);
  response.end(token ? token.scope : "dead");
}).listen(port, "127.0.0.1");
