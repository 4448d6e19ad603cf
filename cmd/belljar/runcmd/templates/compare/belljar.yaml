# Which model, in which agent program, answers best, and at what cost? Paths are relative to this file.
version: 1
name: NAME

image: {debian: [git, python3]}    # the Debian packages in the container

# The set-ups to compare; the first is the baseline. belljar downloads each client from npm.
# The scripted model says what script.yaml lists, and costs nothing. For a paid run, write the provider
# that each comment names, delete the script lines, and set ANTHROPIC_API_KEY and OPENAI_API_KEY.
arms:
  sonnet:
    client: {kind: claude}
    model:
      provider: scripted      # paid: anthropic
      script: script.yaml
      name: claude-sonnet-5-5
  haiku:
    client: {kind: claude}
    model:
      provider: scripted      # paid: anthropic
      script: script.yaml
      name: claude-haiku-5-5
  codex:
    client: {kind: codex}
    model:
      provider: scripted      # paid: openai
      script: script.yaml
      name: gpt-6-sol

files: project                # what the agent finds in /work

task_list:                    # one task for each row; {{column}} stands for the row's cell
  file: tasks.csv
  prompt: {text: "{{question}} End your answer with the number."}
  oracle: {text: "{{answer}}"}    # the right answer, which the agent never sees

grade:
  correct: {oracle: numeric, extract: '\d+'}    # the last number in the answer must equal the oracle

repetitions: 1                # `belljar power belljar.yaml --effect 0.2` says how many a real study needs

caps: {calls: 10, wall: 5m, usd: 1.00}    # the limits of one trial
budget: {id: BUDGET, usd: 10}    # the limit of all paid runs with this id

audit:
  forbid: [network, install]  # a trial that tries either is flagged
