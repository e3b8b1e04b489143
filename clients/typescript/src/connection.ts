/** One msgpack-RPC connection, on which requests run at once. */
import { decodeMultiStream, encode } from "@msgpack/msgpack";
import { readFileSync } from "node:fs";
import net from "node:net";
import tls from "node:tls";

export type OnOutput = (stream: "stdout" | "stderr", data: string | Uint8Array) => void;

/** A protocol error. A denial is an ordinary action. */
export class LunetteError extends Error {
  constructor(readonly code: number, message: string) {
    super(message);
  }
}

export class ConnectionLost extends Error {}

interface Open {
  resolve: (result: unknown) => void;
  reject: (error: unknown) => void;
  onOutput?: OnOutput;
}

type Output = { msgid: number; stream: "stdout" | "stderr"; data: string | Uint8Array };
type Message = [1, number, [number, string] | null, unknown] | [2, string, [Output]];

function dial(address: string, ca: string | undefined): net.Socket {
  const [, host, port] = /^tls:\[?(.+?)\]?:(\d+)$/.exec(address) ?? [];
  if (address.startsWith("unix:")) return net.connect({ path: address.slice("unix:".length) });
  if (!host) throw new Error(`the address ${address} is neither unix:PATH nor tls:HOST:PORT`);
  return tls.connect({ host, port: Number(port), ca: ca ? readFileSync(ca) : undefined });
}

export class Connection {
  lost?: ConnectionLost;
  private readonly socket: net.Socket;
  private readonly open = new Map<number, Open>();
  private lastId = 0;

  constructor(address: string, ca: string | undefined) {
    this.socket = dial(address, ca);
    void this.read();
  }

  private async read(): Promise<void> {
    let reason = "the daemon closed the connection";
    try {
      for await (const message of decodeMultiStream(this.socket)) this.receive(message as Message);
    } catch (error) {
      reason = String(error);
    }
    this.lost = new ConnectionLost(reason);
    for (const request of this.open.values()) request.reject(this.lost);
  }

  private receive(message: Message): void {
    const request = this.open.get(message[0] === 1 ? message[1] : message[2][0].msgid);
    if (message[0] === 1) {
      this.open.delete(message[1]);
      if (message[2]) request?.reject(new LunetteError(...message[2]));
      else request?.resolve(message[3]);
      return;
    }
    try {
      request?.onOutput?.(message[2][0].stream, message[2][0].data);
    } catch (error) {
      request?.reject(error);
    }
  }

  exchange(method: string, params: object, onOutput?: OnOutput): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.lost) throw this.lost;
      this.lastId = (this.lastId + 1) % 2 ** 32;
      this.socket.write(encode([0, this.lastId, method, [params]], { ignoreUndefined: true }));
      this.open.set(this.lastId, { resolve, reject, onOutput });
    });
  }

  close(): void {
    this.socket.destroy();
  }
}
