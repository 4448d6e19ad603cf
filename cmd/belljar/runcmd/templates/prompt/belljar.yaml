# Does an added instruction change how an agent answers? Paths are relative to this file.
version: 1
name: NAME

client:                       # the agent program
  kind: shell                 # a small built-in one; or claude, codex, gemini, opencode, command

# The scripted model says what script.yaml lists, and costs nothing.
# For a paid run, write `provider: anthropic`, delete the script line, and set ANTHROPIC_API_KEY.
model:
  provider: scripted
  script: script.yaml
  name: claude-sonnet-5-5     # `belljar models` lists the models whose prices are known

corpus: {path: corpus}        # files that the agent can read, at /corpus

arms:                         # the set-ups to compare
  baseline: {}
  candidate: {append: candidate.md}    # adds this text to the system prompt

tasks:
  timeout:
    prompt: {text: "Which request timeout does the service in /corpus use in production?"}

grade:                        # gives each answer a score of 1 or 0
  correct: {match: '\b5 ?s'}

repetitions: 2                # how often each task runs in each arm

caps: {calls: 8, words: 200, turns: 12, wall: 300s, usd: 0.25}    # the limits of one trial
budget: {id: BUDGET, usd: 5}    # the limit of all paid runs with this id

# The audit looks for cheating in every trial. To rule out more than that, write for example:
# audit:
#   forbid: [network, git, install]
#   forbid_paths: [/opt/answers]
