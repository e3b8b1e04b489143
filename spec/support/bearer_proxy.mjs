// The conformance suite cannot send a token, so this adds one. Arguments: its own port, and the daemon's.
import http from "node:http";

const [own, daemon] = process.argv.slice(2);
http.createServer((request, response) => {
  const headers = [...request.rawHeaders, "Authorization", "Bearer " + process.env.LUNETTE_TOKEN];
  const onward = http.request({ host: "127.0.0.1", port: daemon, method: request.method, path: request.url, headers,
    agent: false }, (answer) => {
    response.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.pipe(response);
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  request.pipe(onward);
}).listen(own, "127.0.0.1");
