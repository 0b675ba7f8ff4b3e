// Streams one reply with the official SDK that is named, configured by the environment alone. It
// prints each piece of text, and then a line of JSON that says how the call ended.

const realFetch = globalThis.fetch;
let attempts = 0;
globalThis.fetch = (url, options) => {
  if (new URL(url).hostname !== "127.0.0.1") throw new Error(`${url} is not on loopback`);
  attempts += 1;
  return realFetch(url, options);
};

const prompt = { model: "m", messages: [{ role: "user", content: "Hello" }], stream: true };
const pieces = {
  async *anthropic() {
    const { Anthropic } = require("@anthropic-ai/sdk");
    const stream = await new Anthropic().messages.create({ ...prompt, max_tokens: 9 });
    for await (const event of stream) yield event.delta.text;
  },
  async *openai() {
    const { OpenAI } = require("openai");
    const stream = await new OpenAI().chat.completions.create(prompt);
    for await (const chunk of stream) yield chunk.choices[0].delta.content;
  },
};

async function main() {
  try {
    for await (const piece of pieces[process.argv[2]]()) console.log(piece);
    return { attempts };
  } catch (error) {
    const outcome = error.headers?.get("x-paperclip-bridge-outcome") ?? undefined;
    return { attempts, status: error.status, outcome };
  }
}

main().then((ending) => console.log(JSON.stringify(ending)));
