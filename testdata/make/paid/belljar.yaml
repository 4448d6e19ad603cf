version: 1
name: paid
image: {archive: ../base.tar}
model:
  provider: anthropic
  name: stand-in
  base_url: http://127.0.0.1:29431
  max_output_tokens: 100
  price: {input: 1, output: 5, uncached: true}
budget: {usd: 1}
repetitions: 4
tasks: {save: {prompt: {text: Save a file.}}}
checks: {judge: {command: [/bin/sh, -c, score], score: output}}
grade: {judged: {check: judge}}
