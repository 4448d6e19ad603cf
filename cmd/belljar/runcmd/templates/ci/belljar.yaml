# Does a change to the agent's instructions make it worse? Paths are relative to this file.
version: 1
name: NAME

client: {kind: shell}         # a small built-in agent; or claude, codex, gemini, opencode

# The scripted model says what script.yaml lists, and costs nothing.
# For a paid run, write `provider: anthropic`, delete the script line, and set ANTHROPIC_API_KEY.
model:
  provider: scripted
  script: script.yaml
  name: claude-sonnet-5-5

arms:                         # for a CLAUDE.md, use the client claude, and `instructions` in place of `append`
  current: {append: current.md}      # adds this text to the system prompt
  proposed: {append: proposed.md}

tasks:
  port:
    prompt: {text: "On which port does the service in /work listen?"}
    files: {text: {README.md: "It listens on port 80.\n", service.conf: "port = 8443\n"}}

grade:
  correct: {keywords: ["8443"]}

decision:                     # `belljar report run --exit-code` exits with 1 unless every clause holds
  baseline: current
  clauses:                    # fails if the whole 95% interval of the effect is below 0
    not-shown-worse: interval_within("correct").high >= 0

repetitions: 5                # with too few, the interval is so wide that any change passes

caps: {calls: 8, wall: 5m, usd: 0.25}    # the limits of one trial
budget: {id: BUDGET, usd: 20}    # the limit of all jobs that share BELLJAR_HOME
