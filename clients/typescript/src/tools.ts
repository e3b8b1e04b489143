/** Capabilities as the tool definitions of model APIs. */

export interface Capability {
  name: string;
  description: string;
  effect: "read" | "propose" | "execute";
  input_schema: Record<string, unknown>;
}

const FORMS = {
  anthropic: ({ name, description, input_schema }: Capability) => ({ name, description, input_schema }),
  openai: ({ name, description, input_schema }: Capability) => ({
    type: "function" as const,
    function: { name, description, parameters: input_schema },
  }),
  "openai-responses": ({ name, description, input_schema }: Capability) => ({
    type: "function" as const, name, description, parameters: input_schema, strict: false,
  }),
  gemini: ({ name, description, input_schema }: Capability) => ({
    name, description, parametersJsonSchema: input_schema,
  }),
};

export function toolDefinitions<Api extends keyof typeof FORMS>(capabilities: Capability[], api: Api) {
  return capabilities.map((capability) => FORMS[api](capability) as ReturnType<(typeof FORMS)[Api]>);
}
