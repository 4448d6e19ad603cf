version: 1
name: continued
model:
  provider: anthropic
  name: stand-in
  base_url: http://127.0.0.1:29431
  max_output_tokens: 100
  price: {input: 1, output: 5, uncached: true}
budget: {usd: 1}
tasks: {time: {prompt: {text: Tell the time.}}}
