# Does the agent's change to a repository pass tests that it cannot see? Paths are relative to this file.
version: 1
name: NAME

client: {kind: shell}         # a small built-in agent; or claude, codex, gemini, opencode
image: {debian: [git, python3-pytest]}    # containers are offline, so list all that the tests need

# The scripted model says what script.yaml lists, and costs nothing.
# For a paid run, write `provider: anthropic`, delete the script line, and set ANTHROPIC_API_KEY.
model:
  provider: scripted
  script: script.yaml
  name: claude-sonnet-5-5

arms:                         # the set-ups to compare; the first is the baseline
  baseline: {}
  careful: {append: {text: Think of the edge cases before you change any code.}}

tasks:
  median:
    prompt: {text: "median() in stats.py gives wrong results. Fix it."}
    files: project            # the agent's /work; or {git: ../my-repository, commit: v1.2.0}
    solution: solution        # files that solve the task, which prove that the tests can pass

checks:
  tests:                      # runs in a fresh container, with a copy of /work as the agent left it
    files: hidden-tests       # at /check, where the command starts
    command: [python3, -m, pytest, -q, --tb=line, -p, no:cacheprovider]
    env: {PYTHONPATH: /work}
    score: exit               # 1 if the command exits with 0, and else 0
    private: true             # keeps the tests out of published copies

grade:
  passes: {check: tests}

repetitions: 1                # `belljar power belljar.yaml --effect 0.2` says how many a real study needs

caps: {calls: 30, wall: 10m, usd: 1.00}    # the limits of one trial
budget: {id: BUDGET, usd: 10}    # the limit of all paid runs with this id

audit:
  forbid: [network, install]  # a trial that tries either is flagged
