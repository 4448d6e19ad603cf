# How well does an agent do on a Harbor data set, such as Terminal-Bench? Paths are relative to this file.
version: 1
name: NAME

client: {kind: shell}         # a small built-in agent; or claude, codex, gemini, opencode

# The scripted model says what script.yaml lists, and costs nothing.
# For a paid run, write `provider: anthropic`, delete the script line, and set ANTHROPIC_API_KEY.
model:
  provider: scripted
  script: script.yaml
  name: claude-sonnet-5-5

# Each task folder brings its prompt, its tests and its image. Here `image` replaces the last, so that no registry is needed.
# For a whole data set, write `task_list: {harbor: FOLDER}` in place of `tasks`.
tasks:
  log-folders: {harbor: data-set/log-folders, image: {debian: []}}
  secret-file: {harbor: data-set/secret-file, image: {debian: []}}

# Containers are offline. If tests download something, `belljar check` proposes the hosts to list here:
# network: {record: [deb.debian.org]}

arms:                         # add more set-ups to compare them
  agent: {}

repetitions: 1

caps: {calls: 100, usd: 2.00}    # the limits of one trial; each task sets its own time limit
budget: {id: BUDGET, usd: 10}    # the limit of all paid runs with this id
