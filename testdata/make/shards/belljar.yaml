version: 1
name: shards
image: {archive: ../base.tar}
model:
  provider: anthropic
  name: stand-in
  base_url: http://127.0.0.1:29431
  max_output_tokens: 100
  price: {input: 1, output: 5, uncached: true}
budget: {usd: 1}
caps: {wall: 5m}
repetitions: 2
tasks: {save: {prompt: {text: Save a file.}}}
audit: {canaries: [CANARY-4f9c2a71e8]}
grade: {saved: {keywords: [saved]}}
